;;;; Looking at a tensor.

(in-package #:tenon.internal)

(defmacro ask-per-axis (function tensor)
  `(let ((sizes (make-array +max-rank+ :element-type '(signed-byte 64))))
     (replace (make-array (call ,function (:tensor ,tensor) (:list sizes) :out)) sizes)))

(defmethod ctp:shape ((tensor tenon:tensor))
  (ask-per-axis %tensor-shape tensor))

(defmethod ctp:dtype ((tensor tenon:tensor))
  (number-dtype (call %tensor-dtype (:tensor tensor) :out)))

(defmethod ctp:backend-of ((tensor tenon:tensor))
  (intern-backend (call %tensor-backend (:tensor tensor) :out)))

(defun rank-of (tensor)
  "As CTP:RANK, with a clear error for what is not a tensor."
  (call %tensor-shape (:tensor tensor) (:list nil) :out))

(defun tenon:axis-size (tensor axis)
  "The size of one AXIS of TENSOR. A negative axis counts from the end."
  (call %tensor-axis-size (:tensor tensor) axis :out))

(defun tenon:strides (tensor)
  "A simple vector of the step along each axis, in elements, or in blocks for a quantized dtype."
  (ask-per-axis %tensor-strides tensor))

(defun tenon:byte-size (tensor)
  "The size of TENSOR's values in row-major order, as TO-BYTES gives them."
  (call %tensor-bytes (:tensor tensor) :out))

(defun flags (tensor)
  (call %tensor-flags (:tensor tensor) :out))

(defun tenon:contiguous-p (tensor)
  "True if TENSOR's elements are in row-major order with no gaps."
  (logtest (flags tensor) +tensor-contiguous+))

(defun tenon:read-only-p (tensor)
  "True if TENSOR can't be written."
  (logtest (flags tensor) +tensor-read-only+))

(defun tenon:packed-p (tensor)
  "True if TENSOR's memory is in a backend's own form: see PACK."
  (logtest (flags tensor) +tensor-packed+))

(defun tenon:live-p (tensor)
  "True if TENSOR can still be used: see HANDLE-ERROR."
  (handler-case (and (flags tensor) t)
    (tenon:handle-error () nil)))

(defun tenon:declare-constant (tensor)
  "Promises that Lisp will not write the array that TENSOR borrows, so that the library may keep
faster copies of it. Returns TENSOR."
  (call %tensor-declare-constant (:tensor tensor))
  tensor)

(defun tenon:recording-p ()
  "True if this thread is recording a graph, in which no tensor can be read."
  (call %graph-is-recording :out))

(defun summary (tensor)
  ;; The library's first line is replaced, since it names the dtype as C does.
  (let* ((text (ask-text (%tensor-summary (:tensor tensor))))
         (lines (rest (uiop:split-string text :separator '(#\Newline)))))
    (format nil "~S (~{~D~^ ~}) ~A~:[ ~{~A~}~;~{~%~@[  ~A~]~}~]"
            (ctp:dtype tensor)
            (coerce (ctp:shape tensor) 'list)
            (ctp:backend-name (ctp:backend-of tensor))
            (rest lines)
            (substitute nil "" lines :test #'equal))))

(defmethod print-object ((tensor tenon:tensor) stream)
  ;; A backtrace prints tensors, so this must not signal.
  (let ((text (handler-case (summary tensor)
                (tenon:handle-error () "no longer live")
                (tenon:error (condition) (format nil "unreadable: ~A" condition)))))
    (print-unreadable-object (tensor stream)
      (format stream "~S ~A" (class-name (class-of tensor)) text))))
