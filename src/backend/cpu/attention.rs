//! Attention, whose kernels see only the filled part of a cache.

use tenon_kernels as kernels;

use super::Cpu;
use crate::backend::Backend;
use crate::backend::filled::{each_part, integers_in, parts};
use crate::backend::job::Attention;
use crate::error::Result;
use crate::tensor::Tensor;

impl Cpu {
    #[inline]
    pub(super) fn attend(&self, job: Attention, result: &Tensor) -> Result<()> {
        match job.filled {
            None => kernels::attention(&self.machine, job.over_all_keys().dereferenced(), result),
            Some(filled) => self.attend_to_filled(job, filled, result),
        }
    }

    #[inline(never)]
    fn attend_to_filled(&self, job: Attention, filled: &Tensor, result: &Tensor) -> Result<()> {
        let read = |one: &Tensor| {
            let bytes = &mut [0; 8][..one.dtype().item_bytes()];
            self.download(one, bytes)?;
            Ok(integers_in(bytes, one.dtype()).sum())
        };
        let write = |to| each_part(job, filled, to, read, |part, to| self.attend(part, to));
        if parts(filled) == 1 {
            return write(result);
        }
        // A later part may find no memory, and the result must then be as it was.
        let apart = Tensor::allocate(Self::get()?, result.dtype(), &result.shape())?;
        write(&apart)?;
        kernels::cast(&self.machine, &apart, result)
    }
}
