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

;;; A text need not be UTF-8. As in Python's file names, each byte that is not becomes the character
;;; #xDC00 + byte, a surrogate that no valid text has, and is saved as that byte again.

(defun decode-character (octets start end)
  "The code of the character at START in OCTETS, and how many of them it takes."
  (let* ((lead (aref octets start))
         (size (cond ((< lead #xC2) 1) ((< lead #xE0) 2) ((< lead #xF0) 3) ((< lead #xF5) 4) (t 1)))
         (code (ldb (byte (- 7 size) 0) lead)))
    (cond ((< lead #x80) (values lead 1))
          ((and (<= 2 size (- end start))
                (loop for index from (1+ start) below (+ start size)
                      always (<= #x80 (aref octets index) #xBF)
                      do (setf code (+ (ash code 6) (- (aref octets index) #x80))))
                (<= (aref #(#x80 #x800 #x10000) (- size 2)) code #x10FFFF)
                (not (<= #xD800 code #xDFFF)))
           (values code size))
          (t (values (+ #xDC00 lead) 1)))))

(defun value-text (value)
  (let* ((octets (ask-list (unsigned-byte 8) (%value-text value)))
         (end (1- (length octets)))
         (text (make-string end)))
    (loop with start = 0
          for length from 0
          while (< start end)
          do (multiple-value-bind (code size) (decode-character octets start end)
               (setf (char text length) (code-char code))
               (incf start size))
          finally (return (subseq text 0 length)))))

(defun text-octets (text)
  (let ((octets (make-array (* 4 (length text)) :element-type '(unsigned-byte 8))))
    (loop with length = 0
          for start = 0 then (1+ end)
          for end = (position-if (lambda (char) (<= #xDC80 (char-code char) #xDCFF)) text :start start)
          for run = (babel:string-to-octets (subseq text start end) :encoding :utf-8)
          do (replace octets run :start1 length)
             (incf length (length run))
          while end
          do (setf (aref octets length) (- (char-code (char text end)) #xDC00))
             (incf length)
          finally (return (subseq octets 0 length)))))

;;; A Lisp integer has no dtype, and llama.cpp refuses a file in which a u32 has become an i32. So the
;;; dtype stays with the key's string, through any table or alist that it is copied to.

(defvar *key-dtypes* (trivial-garbage:make-weak-hash-table :test 'eq :weakness :key))
(defvar *key-dtypes-lock* (bt:make-lock "Tenon's metadata keys"))

(defun remember-dtype (key value)
  (destructuring-bind (&key (kind 0) (dtype 0))
      (ask-struct tenon-value-info (%value-describe value) kind dtype)
    (when (= kind +value-number+)
      (let ((dtype (number-dtype dtype)))
        (bt:with-lock-held (*key-dtypes-lock*)
          (setf (gethash key *key-dtypes*) dtype))))))

(defstruct (typed-integer (:constructor typed-integer (value dtype)) (:copier nil))
  value dtype)

(defun value-to-save (pair)
  (destructuring-bind (key . value) pair
    (let ((dtype (bt:with-lock-held (*key-dtypes-lock*) (gethash key *key-dtypes*))))
      (if (and dtype (integerp value) (not (eq dtype :bool)) (typep value (element-type dtype)))
          (typed-integer value dtype)
          value))))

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
           (call %value-from-text (:list (text-octets object)) place))
          ((typep object 'tenon:tensor) (call %value-from-tensor object place))
          ((typed-integer-p object)
           (from-numbers (typed-integer-value object) :dtype (typed-integer-dtype object)))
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
