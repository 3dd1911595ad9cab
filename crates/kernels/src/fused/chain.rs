//! A run of float ops, interpreted on a block of eight vectors that stay in registers.
//!
//! The machine has that block as its one accumulator. An instruction combines it with a block in
//! memory, or with a number, so choosing the instruction is paid once for eight vectors, and most
//! values are never stored. The whole chain runs on each block in turn, so its loads, arithmetic and
//! stores overlap as those of a compiled loop do. Each op rounds as it does alone.

#![allow(clippy::needless_range_loop, reason = "with plain indices the block stays in registers")]

use std::marker::PhantomData;
use std::mem::{MaybeUninit, transmute};

use tenon_base::DType;

use super::place::{Bases, Place};
use crate::element::Element;
use crate::elementwise::InPlace;
use crate::simd::relay::{Leg, Runner, VECTORS};
use crate::simd::several::JOINED;
use crate::simd::stream::LINE;
use crate::simd::{Float, Isa, Simd, Vector, intrinsics, prefetch, with_real_simd, with_vectors};
use crate::tier::{Family, Tier};

/// The size of a block of the widest vectors.
pub const MAX_BLOCK_BYTES: usize = VECTORS * 64;
pub const MAX_INSTRUCTIONS: usize = 200;

/// As [`with_real_simd`], on a tier that has chains.
macro_rules! with_chain_simd {
    ($tier:expr, $dtype:expr, |$simd:ident| $body:expr) => {
        if $dtype == DType::F64 {
            with_vectors!($tier, F64, |$simd| $body, unreachable!("this tier has no chains"))
        } else {
            with_vectors!($tier, F32, |$simd| $body, unreachable!("this tier has no chains"))
        }
    };
}

/// The scalar tier's arrays would pass from one instruction to the next through memory.
pub fn has_chains(tier: Tier) -> bool {
    tier.family() != Family::Scalar
}

pub fn block_bytes(tier: Tier) -> usize {
    fn of<V: Vector>(_: Simd<V>) -> usize {
        VECTORS * size_of::<V>()
    }
    with_real_simd!(tier, DType::F32, |simd| of(simd))
}

#[derive(Clone, Copy)]
pub struct Instruction {
    pub code: Code,
    /// The rows of each are slices, or else it is a number or a single block.
    pub operands: [Option<Place>; 2],
    /// For a `Call`.
    pub function: Option<InPlace>,
}

/// An instruction as it runs. Each load before an address is known holds up eight more, so it has
/// its operands' addresses itself.
#[derive(Clone, Copy)]
struct Linked {
    /// Its [`Runner`] for one vector or less, and that for a whole block.
    runners: [unsafe extern "C" fn(); 2],
    /// At the start of the row. In a [`Chain`], they are offsets from their bases.
    addresses: [usize; 2],
    /// All ones for an operand that moves along the row, and else 0.
    moves: [i8; 2],
    bases: [u8; 2],
    function: Option<InPlace>,
}

pub struct Chain {
    dtype: DType,
    code: Vec<Linked>,
    /// The operands that move from row to row: the instruction, which of its two, and by how many bytes.
    row_steps: Vec<(usize, usize, isize)>,
}

/// What a `Call` needs.
struct Shared<V> {
    /// Where a function finds the accumulator.
    room: MaybeUninit<[V; VECTORS]>,
    tier: Tier,
}

impl Chain {
    pub fn new(tier: Tier, dtype: DType, code: &[Instruction]) -> Self {
        assert!(code.len() < MAX_INSTRUCTIONS);
        let end = Instruction { code: Code::End, operands: [None; 2], function: None };
        let link = |&Instruction { code, operands, function }: &Instruction| Linked {
            runners: with_chain_simd!(tier, dtype, |simd| code.runners(simd)),
            addresses: operands.map(|it| it.map_or(0, |place| place.offset as usize)),
            moves: operands.map(|it| it.map_or(0, |place| -i8::from(place.strides[1] != 0))),
            bases: operands.map(|it| it.map_or(0, |place| place.base as u8)),
            function,
        };
        let row_step = |(at, which): (usize, usize)| {
            let stride = code[at].operands[which]?.strides[0];
            (stride != 0).then_some((at, which, stride.wrapping_mul(dtype.item_bytes() as isize)))
        };
        let row_steps =
            (0..code.len()).flat_map(|at| [(at, 0), (at, 1)]).filter_map(row_step).collect();
        Self { dtype, code: code.iter().chain([&end]).map(link).collect(), row_steps }
    }

    /// # Safety
    /// The tier is the one that it was made for, and the bases are set for a tile of this size. If it
    /// `streams`, this thread then fences.
    pub unsafe fn run(&self, tier: Tier, bases: &Bases, size: [usize; 2], streams: bool) {
        let mut code = [MaybeUninit::uninit(); MAX_INSTRUCTIONS];
        let code = code[..self.code.len()].write_copy_of_slice(&self.code);
        for linked in &mut *code {
            for (address, base) in linked.addresses.iter_mut().zip(linked.bases) {
                *address = address.wrapping_add(bases[usize::from(base)].expose_provenance());
            }
        }
        with_chain_simd!(tier, self.dtype, |simd| {
            // SAFETY: the caller's promise.
            unsafe { self.rows(simd, tier, code, size, streams) }
        })
    }

    unsafe fn rows<V: Float>(
        &self,
        simd: Simd<V>,
        tier: Tier,
        code: &mut [Linked],
        [rows, cols]: [usize; 2],
        streams: bool,
    ) {
        // SAFETY: the runners are for `V`, and the loops cover each row once.
        simd.run(
            #[inline(always)]
            || unsafe {
                let mut shared = Shared::<V> { room: MaybeUninit::uninit(), tier };
                let shared = (&raw mut shared).expose_provenance();
                let [part, whole] =
                    transmute::<[unsafe extern "C" fn(); 2], [Runner<V>; 2]>(code[0].runners);
                // No address has all its bits clear.
                let unaligned = if streams { size_of::<V>() - 1 } else { usize::MAX };
                let (block, item) = (VECTORS * V::LANES, size_of::<V::Lane>());
                for row in 1..=rows {
                    let (first, mut at) = (code.as_ptr().expose_provenance(), 0);
                    while at + block <= cols {
                        V::Isa::start(whole, [first, shared, at * item, unaligned], simd.zero());
                        at += block;
                    }
                    while at < cols {
                        V::Isa::start(part, [first, shared, at * item, cols - at], simd.zero());
                        at += V::LANES;
                    }
                    if row < rows {
                        for &(instruction, which, bytes) in &self.row_steps {
                            let address = &mut code[instruction].addresses[which];
                            *address = address.wrapping_add_signed(bytes);
                        }
                    }
                }
            },
        )
    }
}

/// The machine, as an instruction on `N` vectors sees it.
struct State<'a, V, const N: usize> {
    all: &'a mut [V; VECTORS],
    instruction: &'a Linked,
    shared: *mut Shared<V>,
    /// Of the block in its row, in bytes.
    offset: usize,
    /// For one vector, the lanes that are left. For a block, the bits of a result's address that
    /// keep it from being streamed.
    limit: usize,
}

/// Each method takes the number of one of the instruction's operands, which must be of its kind.
impl<V: Float, const N: usize> State<'_, V, N> {
    intrinsics! {
        unsafe fn start(&self, operand: usize) -> *mut V::Lane {
            std::ptr::with_exposed_provenance_mut(self.instruction.addresses[operand])
        }
        unsafe fn block(&self, operand: usize) -> *mut V::Lane {
            self.start(operand).wrapping_byte_add(self.offset & self.instruction.moves[operand] as usize)
        }
        unsafe fn number(&self, operand: usize) -> V { V::splat(*self.start(operand)) }
        unsafe fn read(&self, block: *const V::Lane, i: usize) -> V {
            if N == 1 && self.limit < V::LANES { V::read_part(block, self.limit) } else { V::read(block.add(i * V::LANES)) }
        }
        unsafe fn write(&self, block: *mut V::Lane) {
            if N == 1 && self.limit < V::LANES {
                return self.all[0].write_part(block, self.limit);
            }
            for i in 0..N {
                self.all[i].write(block.add(i * V::LANES));
            }
        }
    }
}

/// The work of an instruction.
trait Step {
    const IS_LAST: bool = false;

    /// # Safety
    /// The operands from `first` on are what it needs.
    unsafe fn take<V: Float, const N: usize>(state: &mut State<V, N>, first: usize);
}

impl<A: Step, B: Step> Step for (A, B) {
    #[inline(always)]
    unsafe fn take<V: Float, const N: usize>(state: &mut State<V, N>, _: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            A::take(state, 0);
            B::take(state, 1);
        }
    }
}

struct Threaded<S, const N: usize>(PhantomData<S>);

impl<V: Float, S: Step, const N: usize> Leg<V> for Threaded<S, N> {
    #[inline(always)]
    unsafe fn run(words: &mut [usize; 4], all: &mut [V; VECTORS]) -> Option<Runner<V>> {
        let [own, shared, offset, limit] = *words;
        let own = std::ptr::with_exposed_provenance::<Linked>(own);
        let shared = std::ptr::with_exposed_provenance_mut(shared);
        // SAFETY: the words are those of `Chain::rows`, and the code ends with an `End`.
        unsafe {
            S::take::<V, N>(&mut State { all, instruction: &*own, shared, offset, limit }, 0);
            if S::IS_LAST {
                return None;
            }
            words[0] += size_of::<Linked>();
            Some(transmute::<unsafe extern "C" fn(), Runner<V>>((*own.add(1)).runners[N / VECTORS]))
        }
    }
}

/// Declares the instructions: those that set each vector of the accumulator from itself and from blocks
/// and numbers, those with a body of their own, and those that do two others.
macro_rules! instructions {
    (
        $($set:ident |$x:pat_param $(, $y:ident: $kind:ident)*| $value:expr;)*
        @ $($own:ident |$state:ident, $operand:ident| $body:block)*
        @ $($pair:ident $first:ident $second:ident),*
    ) => {
        #[derive(Clone, Copy, PartialEq)]
        pub enum Code { $($set,)* $($own,)* End, $($pair),* }

        impl Code {
            pub fn paired(self, next: Self) -> Option<Self> {
                match (self, next) {
                    $((Self::$first, Self::$second) => Some(Self::$pair),)*
                    _ => None,
                }
            }

            fn runners<V: Float>(self, _: Simd<V>) -> [unsafe extern "C" fn(); 2] {
                fn of<V: Float, S: Step>() -> [Runner<V>; 2] {
                    [V::Isa::relay::<V, Threaded<S, 1>>, V::Isa::relay::<V, Threaded<S, VECTORS>>]
                }
                let runners = match self {
                    $(Self::$set => of::<V, $set>(),)*
                    $(Self::$own => of::<V, $own>(),)*
                    Self::End => of::<V, End>(),
                    $(Self::$pair => of::<V, ($first, $second)>(),)*
                };
                // SAFETY: they get their type back before they are called.
                unsafe { transmute::<[Runner<V>; 2], [unsafe extern "C" fn(); 2]>(runners) }
            }
        }

        $(instructions!(@ step $set |state, _next| {
            let mut _next = _next..;
            $(let $y = state.$kind(_next.next().unwrap_or(0));)*
            for i in 0..N {
                let $x = state.all[i];
                $(let $y = instructions!(@ $kind state, $y, i);)*
                state.all[i] = $value;
            }
        });)*
        $(instructions!(@ step $own |$state, $operand| $body);)*
    };
    (@ block $state:ident, $y:ident, $i:ident) => { $state.read($y, $i) };
    (@ number $state:ident, $y:ident, $i:ident) => { $y };
    (@ step $name:ident |$state:ident, $operand:ident| $body:block) => {
        struct $name;

        impl Step for $name {
            #[inline(always)]
            #[allow(unused_unsafe)]
            unsafe fn take<V: Float, const N: usize>($state: &mut State<V, N>, $operand: usize) {
                // SAFETY: the caller's promise.
                unsafe { $body }
            }
        }
    };
}

struct End;

impl Step for End {
    const IS_LAST: bool = true;

    #[inline(always)]
    unsafe fn take<V: Float, const N: usize>(_: &mut State<V, N>, _: usize) {}
}

// An `N` at the end of a name says that the operand is a number, and not a block.
instructions! {
    Load |_, y: block| y;
    LoadN |_, y: number| y;
    Add |x, y: block| x + y;
    AddN |x, y: number| x + y;
    Sub |x, y: block| x - y;
    SubN |x, y: number| x - y;
    Mul |x, y: block| x * y;
    MulN |x, y: number| x * y;
    Div |x, y: block| x / y;
    DivN |x, y: number| x / y;
    Rest |x, y: block| y - x;
    RestN |x, y: number| y - x;
    Over |x, y: block| y / x;
    OverN |x, y: number| y / x;
    Max |x, y: block| unless_nan(x, V::select(y.less(x), x, y));
    MaxN |x, y: number| unless_nan(x, V::select(y.less(x), x, y));
    Min |x, y: block| unless_nan(x, V::select(x.less(y), x, y));
    MinN |x, y: number| unless_nan(x, V::select(x.less(y), x, y));
    Less |x, y: block| flag(x, x.less(y));
    LessN |x, y: number| flag(x, x.less(y));
    AtMost |x, y: block| flag(x, x.at_most(y));
    AtMostN |x, y: number| flag(x, x.at_most(y));
    More |x, y: block| flag(x, y.less(x));
    MoreN |x, y: number| flag(x, y.less(x));
    AtLeast |x, y: block| flag(x, y.at_most(x));
    AtLeastN |x, y: number| flag(x, y.at_most(x));
    Equal |x, y: block| flag(x, x.equal(y));
    EqualN |x, y: number| flag(x, x.equal(y));
    Neg |x| x.negated();
    Abs |x| x.magnitude();
    Relu |x| V::select(x.at_most(zero(x)), zero(x), x);
    Square |x| x * x;
    Sqrt |x| x.sqrt();
    AddProduct |x, y: block, z: block| x + y * z;
    AddProductN |x, y: block, z: number| x + y * z;
    Choose |x, y: block, z: block| V::select(x.equal(zero(x)), z, y);
    ChooseN |x, y: block, z: number| V::select(x.equal(zero(x)), z, y);
    ChooseNBlock |x, y: number, z: block| V::select(x.equal(zero(x)), z, y);
    ChooseNN |x, y: number, z: number| V::select(x.equal(zero(x)), z, y);
    @
    Store |state, operand| { state.write(state.block(operand)) }
    // Stores a result, perhaps past the cache.
    Emit |state, operand| {
        let block = state.block(operand);
        if N == 1 || block.addr() & state.limit != 0 {
            return state.write(block);
        }
        for i in 0..N {
            state.all[i].stream(block.add(i * V::LANES));
        }
    }
    Fetch |state, operand| {
        for line in 0..N * size_of::<V>() / LINE {
            prefetch(state.block(operand).wrapping_byte_add(line * LINE));
        }
    }
    Call |state, _operand| {
        let (room, count) = ((&raw mut (*state.shared).room).cast::<V>(), N.max(JOINED));
        for i in 0..count {
            room.add(i).write(state.all[i % N]);
        }
        state.instruction.function.unwrap_unchecked()((*state.shared).tier, room.cast(), count * V::LANES);
        for i in 0..VECTORS {
            state.all[i] = room.add(i % N).read();
        }
    }
    @
    LoadMul Load Mul, LoadMulN Load MulN, LoadSubN Load SubN, LoadEmit Load Emit, StoreLoad Store Load,
    MulAdd Mul Add, MulAddN Mul AddN, MulNAdd MulN Add, MulNAddN MulN AddN, AddMulN Add MulN,
    AddStore Add Store, MulStore Mul Store, AddEmit Add Emit
}

#[inline(always)]
fn zero<V: Float>(x: V) -> V {
    x.of(V::Lane::default())
}

/// 1 where the mask is set, and else 0.
#[inline(always)]
fn flag<V: Float>(x: V, mask: V::Mask) -> V {
    V::select(mask, x.of(V::Lane::from_i64(1)), zero(x))
}

/// `value`, but `x` where that is NaN.
#[inline(always)]
fn unless_nan<V: Float>(x: V, value: V) -> V {
    V::select(x.equal(x), value, x)
}
