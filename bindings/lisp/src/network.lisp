;;;; The ops of neural networks.

(in-package #:tenon.internal)

(defun tenon:pack (w)
  "A copy of the weights W that is held only in the form that LINEAR prefers. Once W is freed, they
take memory once and not twice."
  (call %pack w :new))

(defun option-handle (name tensor)
  (if tensor (handle-of name tensor) 0))

(defun option-double (name value)
  "C reads a zero field as the default, which a caller who passes zero can't mean."
  (let ((double (to-double name (or value 0))))
    (when (and value (not (nan-p double)) (zerop double))
      (fail 'tenon:argument-error "~A is ~S; it can't be zero" name value))
    double))

(defun tenon:rope (x &key (offset 0) base scale dim interleaved positions frequencies into)
  "Rotary position embedding of X, (batch... length dim). Rows are at POSITIONS, by default 0, 1, 2
and so on, plus OFFSET, times SCALE. Pairs turn at FREQUENCIES, by default those of BASE, 10000.
Only the first DIM elements of a row turn. INTERLEAVED pairs neighbours, and not the two halves."
  (keeping-alive (positions frequencies)
    (with-struct (options tenon-rope-options
                          (offset (to-int64 "offset" offset))
                          (base (option-double "base" base))
                          (scale (option-double "scale" scale))
                          (dim (to-int64 "dim" (or dim 0)))
                          (interleaved (if interleaved 1 0))
                          (positions (option-handle "positions" positions))
                          (frequencies (option-handle "frequencies" frequencies)))
      (call %rope x options (:into into)))))

(defun tenon:attention (q k v &key scale mask causal filled into)
  "softmax(SCALE * Q K' + MASK) V, each (batch... heads length dim). K and V may have fewer heads.
SCALE defaults to 1 / sqrt(dim). A :BOOL MASK keeps where true. CAUSAL hides later keys, so that
the last query sees them all. FILLED is a tensor that says how many keys of a cache count: one
integer, or one for each batch entry."
  (keeping-alive (mask filled)
    (with-struct (options tenon-attention-options
                          (scale (option-double "scale" scale))
                          (mask (option-handle "mask" mask))
                          (causal (if causal 1 0))
                          (filled (option-handle "filled" filled)))
      (call %attention q k v options (:into into)))))
