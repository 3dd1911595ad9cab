;;;; Tensors, and the generic functions that a backend implements.

(in-package #:cl-tensor-protocol)

(defclass tensor () ()
  (:documentation "The abstract class of every backend's tensors."))

(defgeneric tensor (backend object &key dtype order)
  (:documentation "A tensor on BACKEND with the values of OBJECT, a number or any array. ORDER is :C,
:F or :AUTO, a hint about layout that never changes the values."))

(defgeneric backend-of (tensor)
  (:documentation "The backend that holds TENSOR."))

(defgeneric dtype (tensor)
  (:documentation "The type of TENSOR's elements, a keyword such as :INT32 or :FLOAT32."))

(defgeneric shape (tensor)
  (:documentation "A simple vector of the size of each axis."))

(defun rank (tensor)
  "The number of axes."
  (length (shape tensor)))

(defun size (tensor)
  "The number of elements."
  (reduce #'* (shape tensor)))

(defgeneric to-array (tensor &key copy element-type)
  (:documentation "The values as a Lisp array of the same dimensions, or as a number for rank 0."))

(defgeneric copy (tensor)
  (:documentation "A copy that shares no memory with TENSOR."))

(defgeneric as-dtype (tensor dtype)
  (:documentation "TENSOR converted to DTYPE. A float becomes an integer by truncating."))

(defgeneric reshape (tensor new-shape &key copy)
  (:documentation "The same values in row-major order under NEW-SHAPE, a vector or a list."))

(defgeneric transpose (tensor axes)
  (:documentation "TENSOR with its axes in the order AXES, a permutation as a vector or a list."))

(defgeneric slice (tensor spec)
  (:documentation "A part of TENSOR. SPEC has (:ALL) or (:RANGE start stop step) for each axis. STOP
is excluded, and any of the three may be NIL or left off."))

(defgeneric add (x y)
  (:documentation "The elementwise sum of two tensors, or of a tensor and a number."))

(defgeneric mul (x y)
  (:documentation "The elementwise product of two tensors, or of a tensor and a number."))

(defgeneric mm (a b)
  (:documentation "The product of two matrices."))
