;;;; The general ops. An operand is a tensor, or a real number that adapts to the other operands.

(in-package #:tenon.internal)

(defmacro define-family (implementation lambda-list control &body rows)
  "Defines a function for each (name text) in ROWS, that passes its op and arguments on."
  `(progn
     ,@(loop for (name text) in rows
             collect `(defun ,name ,lambda-list
                        ,(format nil control text)
                        (,implementation ,(a:symbolicate '#:+op- name '#:+)
                                         ,@(remove '&key lambda-list))))))

(defun unary (op x into)
  (call %unary op x (:into into)))

(define-family unary (x &key into) "For each element of X, ~A."
  (tenon:neg "its negative")
  (tenon:abs "its absolute value")
  (tenon:sqrt "its square root, or NaN below zero")
  (tenon:rsqrt "one over its square root")
  (tenon:exp "e to its power")
  (tenon:log "its natural logarithm, or NaN below zero")
  (tenon:sin "its sine")
  (tenon:cos "its cosine")
  (tenon:tanh "its hyperbolic tangent")
  (tenon:erf "its error function")
  (tenon:sigmoid "1 / (1 + exp(-x))")
  (tenon:relu "the larger of it and zero")
  (tenon:gelu "its GELU, in the exact form with erf")
  (tenon:silu "x times its sigmoid")
  (tenon:floor "the whole number at or below it, in the same dtype")
  (tenon:ceil "the whole number at or above it, in the same dtype")
  (tenon:round "the nearest whole number, with halves going to the even one")
  (tenon:not "whether it is zero"))

(defun binary (op a b into)
  (call %binary op a b (:into into)))

(define-family binary (a b &key into) "For each pair from A and B, which broadcast, ~A."
  (tenon:add "their sum")
  (tenon:sub "their difference")
  (tenon:mul "their product")
  (tenon:div "their quotient, as a float")
  (tenon:floor-div "their quotient rounded down; an integer over zero gives 0")
  (tenon:mod "the remainder with the sign of B; an integer modulo zero gives 0")
  (tenon:pow "A to the power B")
  (tenon:maximum "the larger, or NaN if either is")
  (tenon:minimum "the smaller, or NaN if either is")
  (tenon:eq "whether they are equal")
  (tenon:ne "whether they differ")
  (tenon:lt "whether A is less")
  (tenon:le "whether A is less or equal")
  (tenon:gt "whether A is greater")
  (tenon:ge "whether A is greater or equal")
  (tenon:and "whether both are non-zero")
  (tenon:or "whether either is non-zero"))

(defun reduction (op x axis keep-dims into)
  (call %reduce op x (:list (and axis (to-dims "axis" axis))) keep-dims (:into into)))

(define-family reduction (x &key axis keep-dims into)
    "~A along AXIS, which is one axis, a list of them, or by default all.~%~
     KEEP-DIMS leaves those axes in the result with size 1."
  (tenon:sum "The sum of X")
  (tenon:prod "The product of X")
  (tenon:mean "The mean of X")
  (tenon:max "The largest of X")
  (tenon:min "The smallest of X")
  (tenon:argmax "The row-major position of the first largest of X")
  (tenon:argmin "The row-major position of the first smallest of X")
  (tenon:any "Whether any of X is non-zero")
  (tenon:all "Whether all of X is non-zero"))

(defun tenon:where (condition a b &key into)
  "A where CONDITION is non-zero, and B elsewhere. All three broadcast."
  (call %where condition a b (:into into)))

(defun tenon:clamp (x &key low high into)
  "X held between LOW and HIGH, which broadcast. A bound of NIL does not apply."
  (call %clamp x (:optional low) (:optional high) (:into into)))

(defun tenon:cumsum (x &key (axis -1) into)
  "The running sums of X along AXIS."
  (call %cumsum x axis (:into into)))

(defun tenon:take (x indices &key (axis 0) into)
  "The parts of X at INDICES along AXIS, which the axes of INDICES replace. A negative index counts
from the end. A quantized X gives :FLOAT32."
  (call %take x indices axis (:into into)))

(defun tenon:take-along (x indices &key (axis -1) into)
  "One element of X along AXIS for each of INDICES, which has the rank of X, as from ARGSORT."
  (call %take-along x indices axis (:into into)))

(defun tenon:scatter (x indices updates &key (axis 0) into)
  "X with UPDATES written at the places that TAKE would read. Of equal indices the last wins."
  (call %scatter x indices updates axis (:into into)))

(defun tenon:scatter-add (x indices updates &key (axis 0) into)
  "X with UPDATES added at the places that TAKE would read. A repeated index adds each time."
  (call %scatter-add x indices updates axis (:into into)))

(defun tenon:argsort (x &key (axis -1) descending into)
  "The positions that sort X along AXIS. Equal values keep their order, and NaN is the largest."
  (call %argsort x axis descending (:into into)))

(defun tenon:top-k (x k &key (axis -1) (largest t) values-into indices-into)
  "Two values: the K largest of X along AXIS, or the smallest, best first; and their positions."
  (call %top-k x k axis largest (:into values-into) (:into indices-into)))

(defun tenon:matmul (a b &key into)
  "The matrix product over the last two axes. The other axes broadcast, and a vector is a row on
the left and a column on the right."
  (call %matmul a b (:into into)))

(defun tenon:slice (x &key (axis 0) start stop step)
  "A view of X from START up to but not including STOP along AXIS. Negative bounds count from the
end, bounds past an end clip, and a negative STEP goes backwards."
  (let* ((step (to-int64 "step" (or step 1)))
         (before-all (- (ash 1 63)))
         (after-all (1- (ash 1 63))))
    (call %slice x axis
          (or start (if (minusp step) after-all before-all))
          (or stop (if (minusp step) before-all after-all))
          step :new)))

(defun tenon:select (x index &key (axis 0))
  "A view of X at INDEX along AXIS, without that axis. A negative index counts from the end."
  (call %select x axis index :new))

(defun tenon:squeeze (x &key axis)
  "A view of X without AXIS, which is one axis of size 1, a list of them, or by default all such."
  (call %squeeze x (:list (and axis (to-dims "axis" axis))) :new))

(defun tenon:unsqueeze (x &key (axis 0))
  "A view of X with a new axis of size 1, which is AXIS of the result."
  (call %unsqueeze x axis :new))

(defun tenon:diagonal (x &key (offset 0))
  "A view of the elements of X at (... i i+OFFSET): one axis in place of the last two."
  (call %diagonal x offset :new))

(defun tenon:reshape (x shape)
  "The values of X in row-major order under SHAPE, in which one size may be -1. The result is a view
where strides allow one, and otherwise a copy."
  (call %reshape x (:list (to-dims "shape" shape)) :new))

(defun tenon:transpose (x &optional (axes nil axes-p))
  "A view of X whose axis I is the Ith of AXES. By default the axes are reversed."
  (call %transpose x (:list (and axes-p (to-dims "axes" axes))) :new))

(defun tenon:broadcast (x shape)
  "A view of X repeated to SHAPE."
  (call %broadcast x (:list (to-dims "shape" shape)) :new))

(defun tenon:reinterpret (x dtype shape &key strides (byte-offset 0))
  "A view of the bytes of X, which is contiguous, as DTYPE and SHAPE. STRIDES count elements, or
blocks, and are by default row-major. The first element is BYTE-OFFSET bytes in."
  (let ((shape (to-dims "shape" shape))
        (strides (and strides (to-dims "strides" strides))))
    (unless (or (null strides) (= (length strides) (length shape)))
      (fail 'tenon:argument-error "reinterpret: there must be a stride for each axis"))
    (cffi:with-pointer-to-vector-data (steps (or strides shape))
      (call %reinterpret (:tensor x) dtype (:list shape)
            (:raw (if strides steps (cffi:null-pointer))) byte-offset :new))))

(defun tenon:copy (x &key into)
  "A copy of X. A new one is contiguous."
  (call %copy x (:into into)))

(defun tenon:cast (x dtype &key into)
  "A copy of X in DTYPE, which may be quantized. Integers wrap, and a float becomes an integer by
truncating and saturating."
  (call %cast x dtype (:into into)))

(defun tenon:to (x backend)
  "A contiguous copy of X on BACKEND."
  (call %to x backend :new))

(defun tenon:assign (x into)
  "Broadcasts X to the shape of INTO, casts it to that dtype, and writes it there. Returns INTO."
  (call %assign x (:tensor into))
  into)

(defun handles-of (tensors)
  (unless (proper-sequence-p tensors)
    (fail 'tenon:argument-error "tensors is ~S; it must be a list or a vector" tensors))
  (map '(vector (unsigned-byte 64)) (a:curry #'handle-of "one of tensors") tensors))

(defun tenon:concat (tensors &key (axis 0) into)
  "TENSORS, a list or a vector, joined along AXIS."
  (keeping-alive (tensors)
    (call %concat (:list (handles-of tensors)) axis (:into into))))

(defun tenon:stack (tensors &key (axis 0) into)
  "TENSORS, a list or a vector of one shape, joined along a new axis, which is AXIS of the result."
  (keeping-alive (tensors)
    (call %stack (:list (handles-of tensors)) axis (:into into))))
