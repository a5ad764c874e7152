//! The whole suite is too long for every change. So a test that loops over engines takes one of them, always the same,
//! unless `STRIDE_WHOLE` is set. The longest tests are ignored, unless they are asked for.

/// All the `cases`, or the one that the running test's name picks.
pub fn sliced<T: Clone, const N: usize>(cases: [T; N]) -> impl Iterator<Item = T> + Clone {
    let thread = std::thread::current();
    let picked = thread.name().unwrap_or_default().bytes().map(usize::from).sum::<usize>() % N;
    let is_whole = std::env::var_os("STRIDE_WHOLE").is_some();
    cases.into_iter().enumerate().filter(move |(at, _)| is_whole || *at == picked).map(|(_, case)| case)
}
