#![no_main]

use rustix::time::{ClockId, clock_gettime};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    taskgate::fuzz::slow(bytes, || clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap());
});
