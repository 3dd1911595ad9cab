;;;; Dtypes: their keywords, the Lisp types that hold them, and the values that fit them.

(in-package #:tenon.internal)

(defvar *dtype-numbers* nil
  "A (keyword . number) for each dtype of the loaded library, once asked for.")

(defun dtype-keyword (c-name)
  "The protocol spells out what the library abbreviates: f32 is :FLOAT32."
  (let* ((digits (position-if #'digit-char-p c-name))
         (word (a:assoc-value '(("i" . "int") ("u" . "uint") ("f" . "float") ("bf" . "bfloat"))
                              (subseq c-name 0 digits) :test #'string=)))
    (to-keyword (if word (uiop:strcat word (subseq c-name digits)) c-name))))

(defun dtype-numbers ()
  (or *dtype-numbers*
      (setf *dtype-numbers*
            (loop for number across (ask-list (signed-byte 32) (%dtype-list))
                  collect (cons (dtype-keyword (%dtype-name number)) number)))))

(defun tenon:list-dtypes ()
  "The keyword of every dtype that the library has."
  (mapcar #'car (dtype-numbers)))

(defun dtype-number (dtype)
  (or (cdr (assoc dtype (dtype-numbers)))
      (fail 'tenon:dtype-error "dtype is ~S; use one of ~{~S~^ ~}" dtype (tenon:list-dtypes))))

(defun number-dtype (number)
  (car (rassoc number (dtype-numbers))))

(defun tenon:promote-dtypes (a b)
  "The dtype of a result that combines tensors of the dtypes A and B."
  (number-dtype (call %dtype-promote a b :out)))

(defun tenon:block-size (dtype)
  "Two values: the elements in DTYPE's unit of storage, 1 unless it is quantized, and its bytes."
  (call %dtype-size dtype :out :out))

(defun dtype-bytes (dtype)
  (nth-value 1 (tenon:block-size dtype)))

(defparameter *element-types*
  '((:bool . bit)
    (:uint8 . (unsigned-byte 8)) (:int8 . (signed-byte 8))
    (:uint16 . (unsigned-byte 16)) (:int16 . (signed-byte 16))
    (:uint32 . (unsigned-byte 32)) (:int32 . (signed-byte 32))
    (:int64 . (signed-byte 64)) (:uint64 . (unsigned-byte 64))
    (:float32 . single-float) (:float64 . double-float))
  "The dtypes that Lisp has arrays of, narrowest first.")

(defun element-type (dtype)
  (a:assoc-value *element-types* dtype))

(defun integer-dtype-p (dtype)
  (not (member (element-type dtype) '(nil single-float double-float))))

(defun dtype-holding (type)
  "The narrowest dtype that holds every value of the Lisp TYPE, or NIL."
  (car (find-if (lambda (entry) (subtypep type (cdr entry))) *element-types*)))

(defparameter *direct-dtypes*
  (loop for (dtype . type) in *element-types*
        unless (eq dtype :bool)
          collect (cons (upgraded-array-element-type type) dtype)))

(defun direct-dtype (array)
  "The dtype whose bytes are exactly those of ARRAY, or NIL. Lisp packs bits, and tags fixnums."
  (a:assoc-value *direct-dtypes* (array-element-type array) :test #'equal))

(defun default-dtype (object)
  (typecase object
    (array (or (direct-dtype object) (dtype-holding (array-element-type object)) :float64))
    ((signed-byte 32) :int32)
    (integer :int64)
    (single-float :float32)
    (t :float64)))

(defun integer-converter (dtype)
  (destructuring-bind (kind bits) (if (eq dtype :bool) '(unsigned-byte 1) (element-type dtype))
    (let* ((low (if (eq kind 'signed-byte) (- (ash 1 (1- bits))) 0))
           (high (+ low (ash 1 bits) -1)))
      (lambda (value)
        (let ((exact (if (and (floatp value) (not (nan-p value)) (not (infinity-p value)))
                         (rational value)
                         value)))
          (and (integerp exact) (<= low exact high) exact))))))

(defun float-converter (dtype)
  ;; The limit is halfway from the largest finite value to the next power of two. What a block
  ;; holds depends on its other values, so the library checks that.
  (let ((limit (case dtype
                 (:float64 nil)
                 (:float16 65520d0)
                 (:bfloat16 (scale-float (- 2 (scale-float 1d0 -8)) 127))
                 (t (scale-float (- 2 (scale-float 1d0 -24)) 127)))))
    (lambda (value)
      (let ((double (nearest-double value)))
        (declare (type (or null double-float) double))
        (and double
             (or (null limit) (nan-p double) (< (abs double) limit) (infinity-p double))
             double)))))

(defun rounded-integer-p (value dtype)
  "True if VALUE is an integer with more significant bits than the float DTYPE has."
  (and (integerp value)
       (a:when-let ((bits (getf '(:float64 53 :float32 24 :float16 11 :bfloat16 8) dtype)))
         (ldb-test (byte (max 0 (- (integer-length (abs value)) bits)) 0) (abs value)))))

(defun converter (dtype &optional exact)
  "A function that gives a value as an integer, or for a float DTYPE as a double float, or NIL if
it does not fit. A float dtype may round a value, but not to infinity, and with EXACT no integer."
  (if (integer-dtype-p dtype)
      (integer-converter dtype)
      (let ((convert (float-converter dtype)))
        (declare (function convert))
        (if exact
            (lambda (value)
              (and (not (rounded-integer-p value dtype)) (funcall convert value)))
            convert))))

(defun fail-to-fit (value target subscripts)
  (fail 'tenon:dtype-error "the value~@[ at index ~A~] is ~S, which ~
                            ~:[is not a real number~*~;does not fit ~S~]~
                            ~:[~; exactly; use an integer dtype, or give it as a float~]"
        subscripts value (realp value) target (rounded-integer-p value target)))

(defun fitted (value dtype &optional exact)
  "EXACT is for a DTYPE that the caller did not name."
  (dtype-number dtype)
  (or (funcall (converter dtype exact) value) (fail-to-fit value dtype nil)))
