//! Makes the system's allocator give the memory of large bodies back.

/// By default glibc keeps a freed body in the arena of the thread that read it. Large requests move between threads,
/// so a flood would then hold several times the budget for bodies.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "no safe crate wraps mallopt")]
pub(crate) fn return_large_blocks() {
    const MIB: libc::c_int = 1 << 20;
    // SAFETY: mallopt takes two integers, and locks the allocator while it changes a threshold.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, MIB);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * MIB);
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub(crate) fn return_large_blocks() {}
