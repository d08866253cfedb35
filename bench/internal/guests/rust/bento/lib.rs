//! This module does for Bento's wasm processor what the transform `stamp` does.

use std::mem::MaybeUninit;
use std::ptr::slice_from_raw_parts_mut;

#[path = "../stamp.rs"]
mod logic;

#[link(wasm_import_module = "bento_wasm")]
unsafe extern "C" {
    fn v0_msg_as_bytes() -> u64;
    fn v0_msg_set_bytes(start: *const u8, length: usize);
}

/// Bento asks for room for each message. There is no `deallocate`, which saves it a call for each.
#[unsafe(no_mangle)]
extern "C" fn allocate(length: usize) -> *mut MaybeUninit<u8> {
    Box::leak(Box::<[u8]>::new_uninit_slice(length)).as_mut_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn process() {
    // SAFETY: Bento returns what `allocate` gave it, filled, and copies the output before it returns.
    unsafe {
        let span = v0_msg_as_bytes();
        let order = Box::from_raw(slice_from_raw_parts_mut((span >> 32) as *mut u8, span as u32 as usize));
        let stamped = logic::stamp(&order);
        v0_msg_set_bytes(stamped.as_ptr(), stamped.len());
    }
}
