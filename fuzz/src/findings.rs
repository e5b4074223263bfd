//! Keeps the inputs that panic and goes on, so that one shallow bug does not hide the others.

use std::cell::RefCell;
use std::fs;
use std::panic;
use std::path::PathBuf;

thread_local! {
    /// The place and the message.
    static LAST_PANIC: RefCell<(String, String)> = RefCell::default();
}

/// Takes the place of libFuzzer's hook, which aborts.
pub fn catch_panics() {
    panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(|at| format!("{}-{}", at.file().replace('/', "-"), at.line()));
        eprintln!("{panic}");
        LAST_PANIC.set((place.unwrap_or_default(), panic.to_string()));
    }));
}

/// Each place that panics gets a directory, with one input of each length and what it said.
pub fn watch(input: &[u8], check: fn(&[u8])) {
    if panic::catch_unwind(|| check(input)).is_ok() {
        return;
    }
    let (place, message) = LAST_PANIC.take();
    let directory = PathBuf::from("findings").join(place.trim_start_matches('-'));
    let file = directory.join(format!("{:04}", input.len()));
    fs::create_dir_all(directory)
        .and_then(|()| fs::write(&file, input))
        .and_then(|()| fs::write(file.with_extension("txt"), message))
        .expect("the directory can be written");
}
