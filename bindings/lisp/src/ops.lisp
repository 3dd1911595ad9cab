;;;; Views, and the ops that generated/ops.lisp can't write from their rows. An operand is a tensor,
;;;; or a real number that adapts to the other operands.

(in-package #:tenon.internal)

(defun unary (op x into)
  (call %unary op x (:into into)))

(defun binary (op a b into)
  (call %binary op a b (:into into)))

(defun reduction (op x axis keep-dims into)
  (call %reduce op x (:list (and axis (to-dims "axis" axis))) keep-dims (:into into)))

(defun tenon:top-k (x k &key (axis -1) (largest t) values-into indices-into)
  "Two values: the K largest of X along AXIS, or the smallest, best first; and their positions."
  (call %top-k x k axis largest (:into values-into) (:into indices-into)))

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
