//! Fuzzes the target that `FUZZ_TARGET` names. It reads and writes in the current directory, which `run` makes for it.

#![no_main]

mod findings;
mod seeds;
mod targets;

use std::fs;
use std::sync::LazyLock;

use targets::Target;

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    targets::ALL.iter().find(|target| target.name == name).expect("`FUZZ_TARGET` names a target")
});

libfuzzer_sys::fuzz_target!(init: prepare(&TARGET), |input: &[u8]| findings::watch(input, TARGET.check));

fn prepare(target: &Target) {
    let entry =
        |word: &String| format!("\"{}\"\n", String::from_iter(word.bytes().map(|byte| format!("\\x{byte:02x}"))));
    let dictionary: String = (target.words)().iter().filter(|word| (1..64).contains(&word.len())).map(entry).collect();
    fs::write("dictionary", dictionary).expect("the directory can be written");
    if fs::create_dir("corpus").is_ok() {
        for (number, seed) in (target.seeds)().iter().enumerate() {
            fs::write(format!("corpus/seed-{number}"), seed).expect("the directory can be written");
        }
    }
    findings::catch_panics();
}
