//! The host functions that a module imports, and stubs of them for native unit tests.
//!
//! The linker drops an import that nothing calls, so a matcher that uses neither `json` nor
//! `emit` loads in a host that lacks them.

use std::panic::PanicHookInfo;

use crate::abi::NIL;

/// Writes a line to the host's log. In a module, `println!` goes nowhere.
pub fn log(line: impl std::fmt::Display) {
    imports::write_stderr(&format!("{line}\n"));
}

pub(crate) fn log_panics() {
    if cfg!(target_arch = "wasm32") {
        std::panic::set_hook(Box::new(|panic| log(describe(panic))));
    }
}

fn describe(panic: &PanicHookInfo) -> String {
    let payload = panic.payload();
    let text = payload.downcast_ref::<&str>().copied().or_else(|| Some(payload.downcast_ref::<String>()?));
    let (file, line) = panic.location().map_or(("?", 0), |at| (at.file(), at.line()));
    format!("panicked at {file}:{line}: {}", text.unwrap_or("no message").replace('\n', " "))
}

pub(crate) fn field(index: usize) -> Option<String> {
    // SAFETY: read passes a buffer of that capacity.
    read(64, |buffer, capacity| unsafe { imports::field(index, buffer, capacity) })
}

pub(crate) fn json(likely_length: usize) -> Option<String> {
    // SAFETY: read passes a buffer of that capacity.
    read(likely_length, |buffer, capacity| unsafe { imports::json(buffer, capacity) })
}

pub(crate) fn emit(record: &[u64; 5]) {
    // SAFETY: the host only reads, and checks each span against the memory's bounds.
    unsafe { imports::emit(record) }
}

/// Asks the host for text, and again with a larger buffer if it didn't fit.
fn read(mut capacity: usize, ask: impl Fn(*mut u8, usize) -> u32) -> Option<String> {
    loop {
        let mut text = Vec::with_capacity(capacity);
        let length = Some(ask(text.as_mut_ptr(), capacity)).filter(|&length| length != NIL)? as usize;
        if length <= capacity {
            // SAFETY: the host has written that many bytes.
            unsafe { text.set_len(length) };
            return Some(String::from_utf8(text).unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into()));
        }
        capacity = length;
    }
}

#[cfg(target_arch = "wasm32")]
mod imports {
    #[link(wasm_import_module = "waybill_v1")]
    unsafe extern "C" {
        pub fn field(index: usize, buffer: *mut u8, capacity: usize) -> u32;
        pub fn json(buffer: *mut u8, capacity: usize) -> u32;
        pub fn emit(record: *const [u64; 5]);
    }

    pub fn write_stderr(text: &str) {
        #[link(wasm_import_module = "wasi_snapshot_preview1")]
        unsafe extern "C" {
            fn fd_write(fd: u32, vectors: *const [usize; 2], count: usize, written: *mut usize) -> u32;
        }
        // SAFETY: the one vector describes text, and the host writes only the count.
        unsafe { fd_write(2, &[text.as_ptr() as usize, text.len()], 1, &mut 0) };
    }
}

#[cfg(not(target_arch = "wasm32"))]
mod imports {
    pub unsafe fn field(_: usize, _: *mut u8, _: usize) -> u32 {
        super::NIL
    }

    pub unsafe fn json(_: *mut u8, _: usize) -> u32 {
        super::NIL
    }

    pub unsafe fn emit(_: *const [u64; 5]) {}

    pub fn write_stderr(text: &str) {
        eprint!("{text}");
    }
}
