#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| _ = hookwake_fuzz::event::check(input));
