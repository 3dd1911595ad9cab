;;;; Takes JIT's nested arguments and values apart, into their tensors and a key for all the rest,
;;;; and puts other tensors in their places.

(in-package #:tenon.internal)

(defconstant +deepest+ 200)
(defconstant +most-parts+ 1000000)

(defstruct (output (:constructor make-output (index)))
  "The place of one of a graph's outputs."
  (index 0 :type fixnum :read-only t))

(defun take-apart (object)
  "A list of atoms that are EQL to those of an object with the same signature, and a list of the
tensors. Each part that is more than an atom starts with a symbol that users don't have."
  (let ((key '()) (tensors '()) (parts 0))
    (declare (fixnum parts))
    (labels ((note (atom)
               (when (> (incf parts) +most-parts+)
                 (refuse-size))
               (push atom key))
             (refuse-size ()
               (fail 'tenon:argument-error "an argument or a value is circular, or has more than ~
                                            ~:D parts or ~D levels" +most-parts+ +deepest+))
             (note-tensor (tensor)
               (cffi:with-foreign-object (sizes :int64 +max-rank+)
                 (let ((rank (call %tensor-shape (:tensor tensor) sizes +max-rank+ :out)))
                   (note 'a-tensor)
                   (note (call %tensor-dtype (:tensor tensor) :out))
                   (note (call %tensor-backend (:tensor tensor) :out))
                   (note rank)
                   (dotimes (axis rank)
                     (note (cffi:mem-aref sizes :int64 axis)))))
               (push tensor tensors))
             (visit (part depth)
               (declare (fixnum depth))
               (when (> depth +deepest+)
                 (refuse-size))
               (typecase part
                 (cons (loop while (consp part)
                             do (note 'a-cons)
                                (visit (pop part) (1+ depth)))
                  (visit part depth))
                 ((or number symbol character function) (note part))
                 (tenon:tensor (note-tensor part))
                 (tenon:backend (note part))
                 (array (note 'an-array)
                  (visit (list (array-element-type part) (active-dimensions part)) depth)
                  (dotimes (index (active-size part))
                    (visit (row-major-aref part index) (1+ depth))))
                 (hash-table (note 'a-table)
                  (note (hash-table-test part))
                  (note (hash-table-count part))
                  (maphash (lambda (key value)
                             (let ((before tensors))
                               (visit key (1+ depth))
                               (unless (eq before tensors)
                                 (fail 'tenon:argument-error "a hash table has a tensor in a key")))
                             (visit value (1+ depth)))
                           part))
                 (t (fail 'tenon:argument-error "JIT can't compare a ~S by value, or find tensors ~
                                                 in it; use lists, arrays and hash tables, or let ~
                                                 the function close over it" (type-of part))))))
      (visit object 0))
    (values key (nreverse tensors))))

(defun same-key-p (one other)
  (loop (cond ((or (null one) (null other)) (return (eq one other)))
              ((not (eql (pop one) (pop other))) (return nil)))))

(defun rebuild (object replace)
  "A copy of OBJECT with what REPLACE makes of each tensor and each OUTPUT, in TAKE-APART's order."
  (typecase object
    (cons (let* ((head (list nil))
                 (tail head))
            (loop while (consp object)
                  do (setf tail (setf (cdr tail) (list (rebuild (pop object) replace)))))
            (setf (cdr tail) (rebuild object replace))
            (cdr head)))
    (array (let ((copy (make-array (active-dimensions object)
                                   :element-type (array-element-type object))))
             (dotimes (index (active-size object) copy)
               (setf (row-major-aref copy index) (rebuild (row-major-aref object index) replace)))))
    (hash-table (let ((copy (make-hash-table :test (hash-table-test object))))
                  (maphash (lambda (key value) (setf (gethash key copy) (rebuild value replace)))
                           object)
                  copy))
    ((or tenon:tensor output) (funcall replace object))
    (t object)))
