//! A run of float ops, interpreted on a block of eight vectors that stay in registers.
//!
//! The machine has that block as its one accumulator. An instruction combines it with a block in
//! memory, or with a number, so choosing the instruction is paid once for eight vectors, and most
//! values are never stored. The whole chain runs on each block in turn, so its loads, arithmetic and
//! stores overlap as those of a compiled loop do. Each op rounds as it does alone.

use std::mem::MaybeUninit;

use tenon_base::DType;

use super::place::{Bases, Place};
use crate::element::Element;
use crate::elementwise::InPlace;
use crate::simd::several::JOINED;
use crate::simd::stream::LINE;
use crate::simd::{Float, Simd, Vector, prefetch, with_real_simd};
use crate::tier::Tier;

const VECTORS: usize = 8;
/// The size of a block of the widest vectors.
pub const MAX_BLOCK_BYTES: usize = VECTORS * 64;
/// An instruction names a place by a byte.
pub const MAX_PLACES: usize = 256;

pub fn block_bytes(tier: Tier) -> usize {
    fn of<V: Vector>(_: Simd<V>) -> usize {
        VECTORS * size_of::<V>()
    }
    with_real_simd!(tier, DType::F32, |simd| of(simd))
}

/// The instructions that do two others, each with its own operand.
macro_rules! with_pairs {
    ($then:ident) => {
        $then! {
            LoadAdd Load Add, LoadSub Load Sub, LoadMul Load Mul, LoadDiv Load Div,
            LoadAddN Load AddN, LoadSubN Load SubN, LoadMulN Load MulN, LoadDivN Load DivN,
            LoadEmit Load Emit, StoreLoad Store Load,
            MulAdd Mul Add, MulAddN Mul AddN, MulNAdd MulN Add, MulNAddN MulN AddN,
            MulSub Mul Sub, MulSubN Mul SubN, MulMul Mul Mul, MulNMul MulN Mul,
            AddMul Add Mul, AddMulN Add MulN, AddNMul AddN Mul, AddNMulN AddN MulN,
            SubMul Sub Mul, SubNMul SubN Mul,
            AddStore Add Store, AddNStore AddN Store, MulStore Mul Store, MulNStore MulN Store,
            AddEmit Add Emit, AddNEmit AddN Emit, MulEmit Mul Emit, MulNEmit MulN Emit
        }
    };
}

macro_rules! codes {
    ($($pair:ident $first:ident $second:ident),*) => {
        /// An `N` at the end of a name says that the operand is a number, not a block. A comparison
        /// gives 1 or 0.
        #[derive(Clone, Copy, PartialEq)]
        #[rustfmt::skip]
        pub enum Code {
            Load, LoadN, Store,
            /// Stores a result, perhaps past the cache.
            Emit,
            /// Prefetches.
            Fetch,
            Add, AddN, Sub, SubN, Mul, MulN, Div, DivN,
            /// The operand less the accumulator, and the operand over it.
            From, FromN, Over, OverN,
            Max, MaxN, Min, MinN,
            Less, LessN, AtMost, AtMostN, More, MoreN, AtLeast, AtLeastN, Equal, EqualN,
            Neg, Abs, Square, Sqrt,
            /// Its operand is one of the chain's functions.
            Call,
            /// Adds the product of two operands.
            AddProduct, AddProductN,
            /// The first operand where the accumulator is not 0, and else the second.
            Choose, ChooseN, ChooseNBlock, ChooseNN,
            End,
            $($pair),*
        }

        impl Code {
            pub fn paired(self, next: Self) -> Option<Self> {
                match (self, next) {
                    $((Self::$first, Self::$second) => Some(Self::$pair),)*
                    _ => None,
                }
            }
        }
    };
}
with_pairs!(codes);

#[derive(Clone, Copy)]
#[repr(align(4))]
pub struct Instruction {
    pub code: Code,
    pub operands: [u8; 2],
}

pub struct Chain {
    pub dtype: DType,
    /// The last is `End`.
    pub code: Vec<Instruction>,
    /// First the `moving` ones, whose rows are slices. The rest are numbers, and single blocks.
    pub places: Vec<Place>,
    pub moving: usize,
    pub functions: Vec<InPlace>,
}

/// The address of each place, for the block in hand.
type Addresses<T> = [MaybeUninit<*mut T>; MAX_PLACES];

impl Chain {
    /// # Safety
    /// The bases are set for a tile of this size. If it `streams`, this thread then fences.
    pub unsafe fn run(&self, tier: Tier, bases: &Bases, size: [usize; 2], streams: bool) {
        // SAFETY: the caller's promise.
        with_real_simd!(tier, self.dtype, |simd| unsafe {
            self.rows(simd, tier, bases, size, streams)
        })
    }

    unsafe fn rows<V: Float>(
        &self,
        simd: Simd<V>,
        tier: Tier,
        bases: &Bases,
        [rows, cols]: [usize; 2],
        streams: bool,
    ) {
        let mut at: Addresses<V::Lane> = [MaybeUninit::uninit(); MAX_PLACES];
        // No address has all its bits clear.
        let unaligned = if streams { size_of::<V>() - 1 } else { usize::MAX };
        let (vectors, lanes) = (cols / V::LANES, cols % V::LANES);
        let (blocks, twos) = (vectors / VECTORS, vectors % VECTORS / 2);
        let rest = vectors % 2 * V::LANES + lanes;
        for row in 0..rows as isize {
            for (at, place) in at.iter_mut().zip(&self.places) {
                at.write(
                    place.address(bases).cast::<V::Lane>().wrapping_offset(row * place.strides[0]),
                );
            }
            // SAFETY: together these cover the row once.
            unsafe {
                if blocks > 0 {
                    self.blocks::<V, VECTORS>(simd, tier, &mut at, blocks, unaligned);
                }
                if twos > 0 {
                    self.blocks::<V, 2>(simd, tier, &mut at, twos, unaligned);
                }
                if rest > 0 {
                    self.blocks::<V, 1>(simd, tier, &mut at, rest, usize::MAX);
                }
            }
        }
    }

    /// Runs on `left` blocks of `N` vectors, and leaves the addresses past them. If `N` is 1, `left`
    /// counts lanes. A result whose address has none of the bits `unaligned` is streamed.
    #[inline(never)]
    unsafe fn blocks<V: Float, const N: usize>(
        &self,
        simd: Simd<V>,
        tier: Tier,
        at: &mut Addresses<V::Lane>,
        left: usize,
        unaligned: usize,
    ) {
        // SAFETY: the caller's promise.
        simd.run(
            #[inline(always)]
            || unsafe { self.interpret::<V, N>(simd, tier, at, left, unaligned) },
        )
    }

    #[inline(always)]
    #[allow(unsafe_op_in_unsafe_fn, reason = "every instruction follows the places' addresses")]
    #[allow(
        clippy::needless_range_loop,
        clippy::manual_memcpy,
        reason = "the block stays in registers"
    )]
    unsafe fn interpret<V: Float, const N: usize>(
        &self,
        simd: Simd<V>,
        tier: Tier,
        at: &mut Addresses<V::Lane>,
        mut left: usize,
        unaligned: usize,
    ) {
        let (start, moving) = (self.code.as_ptr(), self.moving);
        let (mut next, mut all) = (start, [simd.zero(); N]);

        macro_rules! address {
            ($place:expr) => {
                at[usize::from(*$place)].assume_init()
            };
        }
        macro_rules! read {
            ($from:expr, $i:expr) => {
                if N == 1 && left < V::LANES {
                    V::read_part($from, left)
                } else {
                    V::read($from.add($i * V::LANES))
                }
            };
        }
        // Sets each vector `$x` of the accumulator, from those of blocks and numbers.
        macro_rules! set {
            (|$x:pat_param $(, $y:ident: $kind:ident $place:ident)*| $value:expr) => {{
                $(let $y = set!(@ find $kind $place);)*
                for i in 0..N {
                    let $x = all[i];
                    $(let $y = set!(@ get $kind $y, i);)*
                    all[i] = $value;
                }
            }};
            (@ find block $place:expr) => { address!($place) };
            (@ find number $place:expr) => { simd.splat(*address!($place)) };
            (@ get block $y:ident, $i:ident) => { read!($y, $i) };
            (@ get number $y:ident, $i:ident) => { $y };
        }
        macro_rules! step {
            (Load $a:ident) => { set!(|_, y: block $a| y) };
            (Add $a:ident) => { set!(|x, y: block $a| x + y) };
            (AddN $a:ident) => { set!(|x, y: number $a| x + y) };
            (Sub $a:ident) => { set!(|x, y: block $a| x - y) };
            (SubN $a:ident) => { set!(|x, y: number $a| x - y) };
            (Mul $a:ident) => { set!(|x, y: block $a| x * y) };
            (MulN $a:ident) => { set!(|x, y: number $a| x * y) };
            (Div $a:ident) => { set!(|x, y: block $a| x / y) };
            (DivN $a:ident) => { set!(|x, y: number $a| x / y) };
            (Store $a:ident) => {{
                let to = address!($a);
                if N == 1 && left < V::LANES {
                    all[0].write_part(to, left);
                } else {
                    for i in 0..N {
                        all[i].write(to.add(i * V::LANES));
                    }
                }
            }};
            (Emit $a:ident) => {{
                let to = address!($a);
                if N > 1 && to.addr() & unaligned == 0 {
                    for i in 0..N {
                        all[i].stream(to.add(i * V::LANES));
                    }
                } else {
                    step!(Store $a)
                }
            }};
        }
        macro_rules! flag {
            ($mask:expr) => {
                V::select($mask, simd.splat(V::Lane::from_i64(1)), simd.zero())
            };
        }
        macro_rules! choose {
            ($x:ident, $yes:ident, $no:ident) => {
                V::select($x.equal(simd.zero()), $no, $yes)
            };
        }
        macro_rules! one_instruction {
            ($($pair:ident $first:ident $second:ident),*) => {{
                let (code, [a, b]) = ((*next).code, &(*next).operands);
                next = next.add(1);
                match code {
                    Code::Load => step!(Load a),
                    Code::LoadN => set!(|_, y: number a| y),
                    Code::Store => step!(Store a),
                    Code::Emit => step!(Emit a),
                    Code::Fetch => {
                        for line in 0..N * size_of::<V>() / LINE {
                            prefetch(address!(a).wrapping_byte_add(line * LINE));
                        }
                    }
                    Code::Add => step!(Add a),
                    Code::AddN => step!(AddN a),
                    Code::Sub => step!(Sub a),
                    Code::SubN => step!(SubN a),
                    Code::Mul => step!(Mul a),
                    Code::MulN => step!(MulN a),
                    Code::Div => step!(Div a),
                    Code::DivN => step!(DivN a),
                    Code::From => set!(|x, y: block a| y - x),
                    Code::FromN => set!(|x, y: number a| y - x),
                    Code::Over => set!(|x, y: block a| y / x),
                    Code::OverN => set!(|x, y: number a| y / x),
                    Code::Max => set!(|x, y: block a| unless_nan(x, V::select(y.less(x), x, y))),
                    Code::MaxN => set!(|x, y: number a| unless_nan(x, V::select(y.less(x), x, y))),
                    Code::Min => set!(|x, y: block a| unless_nan(x, V::select(x.less(y), x, y))),
                    Code::MinN => set!(|x, y: number a| unless_nan(x, V::select(x.less(y), x, y))),
                    Code::Less => set!(|x, y: block a| flag!(x.less(y))),
                    Code::LessN => set!(|x, y: number a| flag!(x.less(y))),
                    Code::AtMost => set!(|x, y: block a| flag!(x.at_most(y))),
                    Code::AtMostN => set!(|x, y: number a| flag!(x.at_most(y))),
                    Code::More => set!(|x, y: block a| flag!(y.less(x))),
                    Code::MoreN => set!(|x, y: number a| flag!(y.less(x))),
                    Code::AtLeast => set!(|x, y: block a| flag!(y.at_most(x))),
                    Code::AtLeastN => set!(|x, y: number a| flag!(y.at_most(x))),
                    Code::Equal => set!(|x, y: block a| flag!(x.equal(y))),
                    Code::EqualN => set!(|x, y: number a| flag!(x.equal(y))),
                    Code::Neg => set!(|x| x.negated()),
                    Code::Abs => set!(|x| x.magnitude()),
                    Code::Square => set!(|x| x * x),
                    Code::Sqrt => set!(|x| x.sqrt()),
                    Code::Call => {
                        let mut room = [all[0]; VECTORS];
                        for i in 0..N {
                            room[i] = all[i];
                        }
                        let function = self.functions[usize::from(*a)];
                        function(tier, room.as_mut_ptr().cast(), N.max(JOINED) * V::LANES);
                        for i in 0..N {
                            all[i] = room[i];
                        }
                    }
                    Code::AddProduct => set!(|x, y: block a, z: block b| x + y * z),
                    Code::AddProductN => set!(|x, y: block a, z: number b| x + y * z),
                    Code::Choose => set!(|x, y: block a, z: block b| choose!(x, y, z)),
                    Code::ChooseN => set!(|x, y: block a, z: number b| choose!(x, y, z)),
                    Code::ChooseNBlock => set!(|x, y: number a, z: block b| choose!(x, y, z)),
                    Code::ChooseNN => set!(|x, y: number a, z: number b| choose!(x, y, z)),
                    Code::End => {
                        for place in 0..moving {
                            // Volatile, or the compiler would vectorise these few additions at a loss.
                            let address = at.as_mut_ptr().add(place).cast::<*mut V::Lane>();
                            address.write_volatile(address.read().wrapping_add(N * V::LANES));
                        }
                        left = left.saturating_sub(if N == 1 { V::LANES } else { 1 });
                        if left == 0 {
                            return;
                        }
                        next = start;
                    }
                    $(Code::$pair => {
                        step!($first a);
                        step!($second b);
                    })*
                }
            }};
        }
        loop {
            with_pairs!(one_instruction);
        }
    }
}

/// `value`, but `x` where that is NaN.
#[inline(always)]
fn unless_nan<V: Float>(x: V, value: V) -> V {
    V::select(x.equal(x), value, x)
}
