//! Keeps a detached supervisor small, as there may be a hundred of them waiting for an hour.

/// Unmaps the code run so far, which is most of our resident size and is seldom needed twice. The pages stay in
/// the file cache, where the kernel can now reclaim them first. Does nothing without `/proc`.
#[expect(unsafe_code, reason = "only a raw call can advise on our own code")]
pub fn shed_code() {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let code_range = |line: &str| {
        let (start, end) = line.split_once(" r-xp ").filter(|(_, rest)| rest.contains('/'))?.0.split_once('-')?;
        usize::from_str_radix(start, 16).ok().zip(usize::from_str_radix(end, 16).ok())
    };
    for (start, end) in maps.lines().filter_map(code_range) {
        // SAFETY: the range maps a file and was never written to, so each page comes back the same when next used.
        unsafe { libc::madvise(std::ptr::without_provenance_mut(start), end - start, libc::MADV_DONTNEED) };
    }
}
