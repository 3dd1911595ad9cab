;;;; The metadata of files, between the library's values and Lisp's.

(in-package #:tenon.internal)

(defmacro with-handle ((variable free (function &rest arguments)) &body body)
  "Binds VARIABLE to the handle that FUNCTION puts in its last parameter, and then calls FREE on it."
  (a:with-gensyms (place)
    `(cffi:with-foreign-object (,place :uint64)
       (ensure-library)
       (with-resource (setf (cffi:mem-ref ,place :uint64) 0)
           (progn (call ,function ,@arguments ,place)
                  (let ((,variable (cffi:mem-ref ,place :uint64)))
                    ,@body))
         (,free (cffi:mem-ref ,place :uint64))))))

(defun value-text (value)
  (let ((octets (ask-list (unsigned-byte 8) (%value-text value))))
    (babel:octets-to-string octets :end (1- (length octets)) :encoding :utf-8 :errorp nil)))

(defun value-numbers (value)
  (let ((tensor (call %value-tensor value :new)))
    (unwind-protect (let ((numbers (ctp:to-array tensor)))
                      (if (and (numberp numbers) (eq (ctp:dtype tensor) :bool))
                          (= numbers 1)
                          numbers))
      (tenon:free tensor))))

(defun from-value (value as-tensors)
  (destructuring-bind (&key (length 0) (kind 0) (dtype 0))
      (ask-struct tenon-value-info (%value-describe value) length kind dtype)
    (cond ((= kind +value-text+) (value-text value))
          ((zerop dtype) (let ((items (make-array length)))
                           (dotimes (index length items)
                             (with-handle (item %value-free (%value-item value index))
                               (setf (aref items index) (from-value item as-tensors))))))
          (as-tensors (call %value-tensor value :new))
          (t (value-numbers value)))))

(defun call-with-values (objects function &optional (depth 0))
  "Calls FUNCTION with a vector of handles: a value for each of the sequence OBJECTS."
  (let ((handles (make-array (length objects) :element-type '(unsigned-byte 64) :initial-element 0))
        (index -1))
    (ensure-library)
    (with-resource nil
        (cffi:with-pointer-to-vector-data (places handles)
          (map nil (lambda (object)
                     (make-value object (cffi:inc-pointer places (* 8 (incf index))) depth))
               objects)
          (funcall function handles))
      (loop for handle across handles do (%value-free handle)))))

(defun make-value (object place depth)
  (flet ((from-numbers (numbers &rest options)
           (tenon:with-scope
             (call %value-from-tensor (apply #'tenon:tensor numbers :backend :cpu options) place))))
    (cond ((stringp object)
           (call %value-from-text (:list (babel:string-to-octets object :encoding :utf-8)) place))
          ((typep object 'tenon:tensor) (call %value-from-tensor object place))
          ((typep object 'boolean) (from-numbers (if object 1 0) :dtype :bool))
          ((or (realp object)
               (and (vectorp object) (subtypep (array-element-type object) 'real)))
           (from-numbers object))
          ;; The library has the real limit. This only ends a list that contains itself.
          ((> depth 100) (fail 'tenon:argument-error "metadata is nested too deeply"))
          ((proper-sequence-p object)
           (call-with-values object
                             (lambda (items) (call %value-from-items (:list items) place))
                             (1+ depth)))
          (t (fail 'tenon:argument-error "metadata holds a ~S; use a string, a real, T or NIL, a ~
                                          tensor, or a sequence of them" (type-of object))))))
