//! Calling a user's async closure so that the worker's future can be spawned.
//!
//! The compiler cannot prove that the future of an `AsyncFnMut` is `Send` if the closure borrows
//! anything: it reports that "`Send` is not general enough". It can prove it of the future that the
//! same closure gives as an `FnOnce`, so that proof is used in its place.

use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};

pub(super) struct Call<'a, F, A, B, R> {
    future: Pin<Box<dyn Future<Output = R> + 'a>>,
    of: PhantomData<fn(F, A, B)>,
}

pub(super) fn call<'a, F, A: 'a, B: 'a, R: 'a>(
    closure: &'a mut F,
    a: A,
    b: B,
) -> Call<'a, F, A, B, R>
where
    F: AsyncFnMut(A, B) -> R,
{
    Call { future: Box::pin(closure(a, b)), of: PhantomData }
}

// SAFETY: `future` is what an `F` gave for an `A` and a `B`. For a function or a plain closure, its
// type is `Once`. For an async closure it holds the same arguments and locals as `Once`, and refers
// to the captures that `Once` would own. Those references are `Send`, since `F` is `Send` and `Sync`.
#[expect(unsafe_code)]
unsafe impl<F, A, B, R, Once> Send for Call<'_, F, A, B, R>
where
    F: FnOnce(A, B) -> Once + Send + Sync,
    Once: Send,
{
}

impl<F, A, B, R> Future for Call<'_, F, A, B, R> {
    type Output = R;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<R> {
        self.future.as_mut().poll(context)
    }
}
