//! Gives a generated function the type that it has in the table of both vendors. A type that C
//! would pass in another way fails to compile.

use crate::backend::gpu::driver::Handle;

/// How C passes a value, or all the values of a call.
pub trait Passed {
    type As;
}

pub struct Pointer;

macro_rules! passed {
    ($($(<$pointee:ident>)? [$type:ty] as $as:ty;)*) => {
        $(impl$(<$pointee>)? Passed for $type { type As = $as; })*
    };
}

passed! {
    [i32] as u32;
    [u32] as u32;
    [u8] as u8;
    [usize] as usize;
    [Handle] as Pointer;
    <T> [*mut T] as Pointer;
    <T> [*const T] as Pointer;
}

macro_rules! functions {
    ($(($($argument:ident)*))*) => {$(
        impl<R: Passed, $($argument: Passed),*> Passed for unsafe extern "C" fn($($argument),*) -> R {
            type As = fn($($argument::As),*) -> R::As;
        }
    )*};
}

functions! { () (A) (A B) (A B C) (A B C D) (A B C D E F G H I J K) }

/// # Safety
/// Both are function pointers, and each pointer among their arguments is to the same data.
pub unsafe fn retyped<From: Passed, To: Passed<As = From::As>>(function: From) -> To {
    // SAFETY: the caller's promise, and the bounds.
    unsafe { std::mem::transmute_copy(&function) }
}
