//! The host functions that a module imports, and stubs of them for native unit tests.

/// Writes a line to the host's log. In a module, `println!` goes nowhere.
pub fn log(line: impl std::fmt::Display) {
    write_stderr(&format!("{line}\n"));
}

pub(crate) fn log_panics() {
    if cfg!(target_arch = "wasm32") {
        std::panic::set_hook(Box::new(|panic| log(panic)));
    }
}

/// Asks the host for a field, and again with a larger buffer if it didn't fit.
pub(crate) fn field(index: usize) -> Option<String> {
    let mut buffer = vec![0; 64];
    loop {
        let length = read_field(index, &mut buffer);
        if length == crate::abi::NIL {
            return None;
        }
        let fitted = length as usize <= buffer.len();
        buffer.resize(length as usize, 0);
        if fitted {
            return Some(String::from_utf8_lossy(&buffer).into_owned());
        }
    }
}

#[cfg(target_arch = "wasm32")]
fn read_field(index: usize, buffer: &mut [u8]) -> u32 {
    #[link(wasm_import_module = "waybill_v1")]
    unsafe extern "C" {
        fn field(index: usize, buffer: *mut u8, capacity: usize) -> u32;
    }
    // SAFETY: the host writes at most capacity bytes.
    unsafe { field(index, buffer.as_mut_ptr(), buffer.len()) }
}

#[cfg(target_arch = "wasm32")]
fn write_stderr(text: &str) {
    #[link(wasm_import_module = "wasi_snapshot_preview1")]
    unsafe extern "C" {
        fn fd_write(fd: u32, vectors: *const [usize; 2], count: usize, written: *mut usize) -> u32;
    }
    // SAFETY: the one vector describes text, and the host writes only the count.
    unsafe { fd_write(2, &[text.as_ptr() as usize, text.len()], 1, &mut 0) };
}

#[cfg(not(target_arch = "wasm32"))]
fn read_field(_: usize, _: &mut [u8]) -> u32 {
    crate::abi::NIL
}

#[cfg(not(target_arch = "wasm32"))]
fn write_stderr(text: &str) {
    eprint!("{text}");
}
