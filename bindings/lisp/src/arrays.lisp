;;;; Between Lisp arrays and tensors.

(in-package #:tenon.internal)

(defun active-dimensions (array)
  "A vector ends at its fill pointer."
  (if (vectorp array) (list (length array)) (array-dimensions array)))

(defun active-size (array)
  (if (vectorp array) (length array) (array-total-size array)))

(defun subscripts (array index)
  (reverse (loop for size in (reverse (array-dimensions array))
                 collect (mod index size)
                 do (setf index (floor index size)))))

(defun allocate-array (dimensions element-type element-bytes)
  "Checks first, since a tensor may be far larger than the Lisp's heap, and SBCL may not survive."
  (let ((bytes (reduce #'* dimensions :initial-value element-bytes)))
    (when (and (> bytes (heap-room))
               (progn (tenon:collect-garbage) (> bytes (heap-room))))
      (fail 'tenon:memory-error
            "an array of shape ~A takes ~D bytes, and the Lisp heap has room for ~D"
            dimensions bytes (heap-room)))
    (make-array dimensions :element-type element-type)))

(defun call-with-array-data (array function)
  "Calls FUNCTION with the address and the size in bytes of ARRAY, which has a direct dtype."
  (multiple-value-bind (storage start) (array-storage array)
    (let ((count (active-size array))
          (width (dtype-bytes (direct-dtype array))))
      (when (> (+ start count) (array-total-size storage))
        (fail 'tenon:argument-error
              "the array is displaced to one that has since been made too small"))
      (with-pinned-storage (base storage)
        (funcall function (cffi:inc-pointer base (* start width)) (* count width))))))

(defmacro with-array-data ((data bytes array) &body body)
  `(call-with-array-data ,array (lambda (,data ,bytes) ,@body)))

(defun convert-elements (array into converter target)
  "Fills INTO with what CONVERTER makes of each element of ARRAY. NIL means that it misfits TARGET."
  (declare (function converter))
  (dotimes (index (active-size array) into)
    (let ((value (row-major-aref array index)))
      (setf (row-major-aref into index)
            (or (funcall converter value) (fail-to-fit value target (subscripts array index)))))))

;;; Into the library

(defun upload (array dtype shape backend)
  (with-array-data (data bytes array)
    (call %tensor-from backend dtype (:list (to-dims "shape" shape)) data bytes :new)))

(defun unpack-bits (array)
  (multiple-value-bind (storage start) (array-storage array)
    (declare (type #+sbcl simple-bit-vector #-sbcl (array bit) storage) (fixnum start))
    (let ((octets (allocate-array (list (active-size array)) '(unsigned-byte 8) 1)))
      (declare (type (simple-array (unsigned-byte 8) (*)) octets))
      (dotimes (index (length octets) octets)
        (setf (aref octets index) (row-major-aref storage (+ start index)))))))

(defun upload-as-is (array backend)
  "ARRAY in the dtype of its own element type, or NIL if its elements must be looked at."
  (let ((shape (active-dimensions array)))
    (cond ((direct-dtype array) (upload array (direct-dtype array) shape backend))
          ((typep array '(array bit)) (upload (unpack-bits array) :bool shape backend)))))

(defun upload-checked (array dtype exact backend)
  "A tensor of the values of ARRAY, all of which fit DTYPE, though it may be wider itself."
  (let* ((staged (cond ((eq dtype :bool) :uint8) ((integer-dtype-p dtype) dtype) (t :float64)))
         (buffer (allocate-array (list (active-size array)) (element-type staged)
                                 (dtype-bytes staged))))
    (upload (convert-elements array buffer (converter dtype exact) dtype)
            staged (active-dimensions array) backend)))

(defun surely-fits-p (tensor dtype)
  "True if TENSOR's extremes show that all of it fits DTYPE. This spares a slow look at each value."
  (and (plusp (ctp:size tensor))
       (or (integer-dtype-p (ctp:dtype tensor)) (not (integer-dtype-p dtype)))
       (every (lambda (extreme)
                (and (not (nan-p extreme))
                     (not (infinity-p extreme))
                     (funcall (converter dtype) extreme)))
              (list (tenon:item (tenon:min tensor)) (tenon:item (tenon:max tensor))))))

(defun upload-converted (array dtype exact backend)
  ;; This goes by way of the CPU, since another backend may compute little in the wider dtype. But a
  ;; recording can't read the extremes, and each of its runs would repeat the move.
  (tenon:with-scope
    (let* ((recording (tenon:recording-p))
           (raw (and (not recording) (upload-as-is array :cpu)))
           (wide (if (and raw (surely-fits-p raw dtype))
                     raw
                     (upload-checked array dtype exact (if recording backend :cpu))))
           (result (if (eq (ctp:dtype wide) dtype) wide (tenon:cast wide dtype))))
      (if (eq backend (ctp:backend-of result)) result (tenon:to result backend)))))

(defun tenon:tensor (object &key dtype (backend tenon:*backend*))
  "A tensor with a copy of the values of OBJECT, a real number or any array. DTYPE defaults to that
of a specialised array or a float, :INT32 for an integer that fits and else :INT64, and :FLOAT64
for the rest. A value that is not real, or does not fit DTYPE, is a DTYPE-ERROR. So is an integer
that would be rounded, unless DTYPE was given."
  (when (typep object '(or cons ctp:tensor))
    (fail 'tenon:dtype-error "object is a ~:[tensor~;list~]; it must be a real number or an array"
          (consp object)))
  (let* ((natural (default-dtype object))
         (exact (null dtype))
         (dtype (or dtype natural))
         (backend (tenon:backend backend))
         (array (if (arrayp object) object (make-array '() :initial-element object))))
    (dtype-number dtype)
    (or (and (eq dtype natural) (upload-as-is array backend))
        (upload-converted array dtype exact backend))))

(defun tenon:from-bytes (octets dtype shape &key (backend tenon:*backend*))
  "A tensor with a copy of OCTETS, an array of (UNSIGNED-BYTE 8) in row-major order."
  (unless (typep octets '(array (unsigned-byte 8)))
    (fail 'tenon:argument-error "octets is a ~S; it must be an array of (UNSIGNED-BYTE 8)"
          (type-of octets)))
  (upload octets dtype shape backend))

;;; Out of the library

(defun download (tensor array)
  (with-array-data (data bytes array)
    (call %tensor-read (:tensor tensor) data bytes))
  array)

(defun tenon:to-bytes (tensor)
  "TENSOR's values in row-major order, as a vector of (UNSIGNED-BYTE 8)."
  (download tensor (allocate-array (list (tenon:byte-size tensor)) '(unsigned-byte 8) 1)))

(defun pack-bits (octets dimensions)
  (declare (type (simple-array (unsigned-byte 8) (*)) octets))
  (let* ((array (allocate-array dimensions 'bit 1/8))
         (bits (array-storage array)))
    (declare (type #+sbcl simple-bit-vector #-sbcl (array bit) bits))
    (dotimes (index (length octets) array)
      (setf (row-major-aref bits index) (min 1 (aref octets index))))))

(defun specialised-array (tensor)
  (let ((dtype (ctp:dtype tensor))
        (dimensions (coerce (ctp:shape tensor) 'list)))
    (cond ((eq dtype :bool)
           (pack-bits (tenon:to-bytes tensor) dimensions))
          ((element-type dtype)
           (download tensor (allocate-array dimensions (element-type dtype) (dtype-bytes dtype))))
          (t
           (tenon:with-scope (specialised-array (tenon:cast tensor :float32)))))))

(defun boxed-bytes (array)
  "The heap that an element of ARRAY may need once boxed: a pointer, the number, and the copy of it
that a collection makes. SBCL dies if there is no room for that copy."
  (+ 8 (* 2 (if (eq (direct-dtype array) :uint64) 32 16))))

(defun retype-array (array type)
  (let* ((dtype (or (dtype-holding type)
                    (and (subtypep type 'integer) (subtypep (array-element-type array) 'float)
                         :int64)))
         (converter (if dtype (converter dtype) #'identity)))
    (cond ((a:type= type (array-element-type array))
           array)
          ((and dtype (a:type= type (element-type dtype)))
           (tenon:with-scope (specialised-array (tenon:tensor array :dtype dtype :backend :cpu))))
          (t
           (convert-elements array (allocate-array (array-dimensions array) type (boxed-bytes array))
                             (lambda (value)
                               (ignore-errors (coerce (funcall converter value) type)))
                             type)))))

(defmethod ctp:to-array ((tensor tenon:tensor) &key copy element-type)
  "Always a fresh array, specialised unless ELEMENT-TYPE says otherwise. :BOOL gives bits, and the
16-bit and quantized dtypes give single floats."
  (declare (ignore copy))
  (let* ((natural (specialised-array tensor))
         (array (if element-type (retype-array natural element-type) natural)))
    (if (zerop (array-rank array)) (aref array) array)))

(defun tenon:item (tensor)
  "The number in a tensor of one element."
  (unless (= 1 (call %tensor-elements (:tensor tensor) :out))
    (fail 'tenon:shape-error "tensor has the shape ~A; it must have exactly one element"
          (coerce (ctp:shape tensor) 'list)))
  (row-major-aref (specialised-array tensor) 0))

;;; Lending

(defun call-with-borrowed (array read-only function)
  (unless (and (arrayp array) (direct-dtype array))
    (fail 'tenon:dtype-error "a ~S can't be lent; it must be an array of floats, or of integers of ~
                              8, 16, 32 or 64 bits. TENON:TENSOR copies any array" (type-of array)))
  (when (tenon:recording-p)
    (signal-status +err-unsupported+
                   (format nil "with-borrowed: the loan would be over when the graph runs; borrow ~
                                around the call, and pass the tensor as an argument")))
  (with-array-data (data bytes array)
    (with-struct (options tenon-borrow-options (flags (if read-only +borrow-read-only+ 0)))
      ;; The loan is revoked through a handle of its own, since FUNCTION may free the one it gets.
      (cffi:with-foreign-object (loan 'tenon-tensor)
        (let ((tensor nil))
          (with-resource (setf (cffi:mem-ref loan 'tenon-tensor) 0)
              (progn (call %tensor-borrow (direct-dtype array)
                           (:list (to-dims "shape" (active-dimensions array)))
                           data bytes options loan)
                     (setf tensor (call %view (:raw (cffi:mem-ref loan 'tenon-tensor)) :new))
                     (funcall function tensor))
            (let ((handle (cffi:mem-ref loan 'tenon-tensor)))
              (unless (zerop handle)
                (%tensor-revoke handle)
                (%tensor-free handle)))
            (tenon:free tensor)))))))

(defmacro tenon:with-borrowed ((variable array &key read-only) &body body)
  "Runs BODY with VARIABLE bound to a CPU tensor over the memory of ARRAY, with no copy: a write to
either shows in both. ARRAY is specialised on floats, or on integers of 8, 16, 32 or 64 bits.
Afterwards the tensor and all its views are a HANDLE-ERROR to use."
  `(call-with-borrowed ,array ,read-only (lambda (,variable) ,@body)))
