//! Has the memory of rows go back to the system. Left alone, glibc keeps each thread's peak for ever.
//!
//! A crate that replaces the allocator would do the same, but would take that choice from programs that have handlers.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
mod glibc {
    use std::ffi::c_int;

    pub const TRIM_THRESHOLD: c_int = -1;
    pub const MMAP_THRESHOLD: c_int = -3;

    // Neither takes a pointer, and both lock what they change.
    unsafe extern "C" {
        pub safe fn mallopt(parameter: c_int, value: c_int) -> c_int;
        pub safe fn malloc_trim(spare: usize) -> c_int;
    }
}

/// From here on, a large block is given back as soon as it is freed.
pub fn give_back_large_blocks() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    for (threshold, bytes) in [(glibc::MMAP_THRESHOLD, 1 << 19), (glibc::TRIM_THRESHOLD, 1 << 20)] {
        glibc::mallopt(threshold, bytes);
    }
}

/// Gives back the room of the small blocks that have been freed.
pub fn give_back_the_rest() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    glibc::malloc_trim(0);
}
