;;;; From Lisp values to C's. These check only that a value fits its C type; the library
;;;; checks the rest.

(in-package #:tenon.internal)

(declaim (ftype (function (string t t) nil) refuse-tensor))
(defun refuse-tensor (name tensor handle)
  (cond ((eq handle :freed)
         (fail 'tenon:handle-error "~A has been freed, by FREE or at the end of its WITH-SCOPE or ~
                                    WITH-BORROWED" name))
        ((eq handle :saved)
         (fail 'tenon:handle-error "~A was made before this image was saved, and tensors are not ~
                                    saved with it" name))
        ((typep tensor 'ctp:tensor)
         (fail 'tenon:backend-error "~A is a ~S, which is on a backend that is not Tenon's"
               name (type-of tensor)))
        ((complexp tensor)
         (fail 'tenon:dtype-error "~A is ~S, which is not a real number" name tensor))
        (t
         (fail 'tenon:argument-error "~A is ~S, which is not a tensor; TENON:TENSOR makes one ~
                                      from an array" name tensor))))

#+sbcl (declaim (inline handle-of))
(defun handle-of (name tensor)
  (let* ((cell (tensor-cell tensor))
         (handle (and cell (cell-handle cell))))
    (if (typep handle 'handle)
        handle
        (refuse-tensor name tensor handle))))

(defun to-int64 (name value)
  (if (typep value '(signed-byte 64))
      value
      (fail 'tenon:argument-error "~A is ~S; it must be an integer of at most 64 bits" name value)))

(defun to-uint64 (name value)
  (if (typep value '(unsigned-byte 64))
      value
      (fail 'tenon:argument-error "~A is ~S; it must be an integer from 0 to 2^64 - 1" name value)))

(defun quiet-nan ()
  (cffi:with-foreign-object (bits :uint64)
    (setf (cffi:mem-ref bits :uint64) #x7ff8000000000000)
    (cffi:mem-ref bits :double)))

(defun nearest-double (value)
  "VALUE as a double float, without trapping. NIL if it is not real, or is finite and too large."
  (cond ((typep value 'double-float) value)
        ((typep value 'fixnum) (coerce value 'double-float))
        ((not (realp value)) nil)
        ((nan-p value) (quiet-nan))
        ((or (typep value 'single-float) (infinity-p value)) (coerce value 'double-float))
        ((> (abs value) most-positive-double-float) nil)
        ;; SBCL signals an underflow where a ratio rounds to zero.
        (t (handler-case (coerce value 'double-float)
             (floating-point-underflow () (if (minusp value) -0d0 0d0))))))

(defun to-double (name value)
  (or (nearest-double value)
      (fail 'tenon:argument-error "~A is ~S; it must be a real number in the range of a double float"
            name value)))

(defun to-c-string (name value)
  (if (and (stringp value) (not (find (code-char 0) value)))
      value
      (fail 'tenon:argument-error "~A is ~S; it must be a string without a NUL" name value)))

(defun proper-sequence-p (object)
  (or (vectorp object) (a:proper-list-p object)))

(defun to-dims (name value)
  "A shape or axes, given as a list, a vector or one integer, as a vector for C."
  (let ((sizes (if (integerp value) (list value) value)))
    (unless (and (proper-sequence-p sizes)
                 (every (lambda (size) (typep size '(signed-byte 64))) sizes))
      (fail 'tenon:shape-error "~A is ~S; it must be a list or a vector of 64-bit integers"
            name value))
    (replace (make-array (length sizes) :element-type '(signed-byte 64)) sizes)))
