//! Keeps the allocator and the drivers from hoarding memory. Call before any thread starts.

#[allow(unsafe_code)]
pub fn limit_caches() {
    return_huge_blocks();
    // One statement with many columns or values fills mysql_async's pool with 128 buffers, and
    // each then grows to the size of our packets. Only the environment can say otherwise.
    // SAFETY: no other thread exists yet.
    unsafe { std::env::set_var("MYSQL_ASYNC_BUFFER_POOL_CAP", "8") };
}

/// Once glibc has freed a block of up to 32 MB, it keeps such blocks in each thread's heap. Huge
/// rows would then take twice the memory that they need.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
fn return_huge_blocks() {
    const HUGE_BLOCK: libc::c_int = 3 << 20;
    // Fixing one threshold fixes the other, whose default would return each batch's memory too.
    const KEPT_FREE: libc::c_int = 6 << 20;
    // SAFETY: mallopt only sets these numbers, and no other thread exists yet.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, HUGE_BLOCK);
        libc::mallopt(libc::M_TRIM_THRESHOLD, KEPT_FREE);
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn return_huge_blocks() {}
