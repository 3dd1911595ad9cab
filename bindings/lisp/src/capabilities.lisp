;;;; What a backend can do, always as the library answers it.

(in-package #:tenon.internal)

(defvar *op-numbers* nil
  "A (keyword . number) for each op of the loaded library, once asked for.")

(defun op-numbers ()
  (or *op-numbers*
      (setf *op-numbers* (loop for number across (ask-list (signed-byte 32) (%op-list))
                               collect (cons (to-keyword (%op-name number)) number)))))

(defun tenon:list-ops ()
  "The keyword of every op that the library has, as SUPPORTS-P and ESTIMATE take them."
  (mapcar #'car (op-numbers)))

(defun op-number (op)
  (or (cdr (assoc op (op-numbers)))
      (fail 'tenon:argument-error "op is ~S; use one of ~{~S~^ ~}" op (tenon:list-ops))))

(defun tenon:supports-p (backend op dtypes &key (elements 1))
  "True if BACKEND runs OP, a keyword such as :RMS-NORM, on operands of DTYPES, a list in their order
or just the first, when the largest operand or the result has ELEMENTS."
  (call %backend-supports backend (op-number op)
        (:list (map '(vector (signed-byte 32)) #'dtype-number (a:ensure-list dtypes)))
        elements :out))

(defun tenon:list-capabilities (&optional (backend tenon:*backend*))
  "A plist of :OP, :DTYPES, :MAX-ELEMENTS, :FEATURE and :COMPOSED for each op of BACKEND, and for
each set of its dtypes that has its own limit or hardware feature. NIL means no limit, or no
feature. A composed op runs as several others."
  (loop for index below (call %capability-count backend :out)
        collect (destructuring-bind (&key op dtypes max-elements feature composed)
                    (ask-struct tenon-capability (%capability-at backend index)
                                op dtypes max-elements feature composed)
                  (list :op (car (rassoc op (op-numbers)))
                        :dtypes (remove-if-not (lambda (dtype) (logbitp (dtype-number dtype) dtypes))
                                               (tenon:list-dtypes))
                        :max-elements (and (< max-elements (1- (ash 1 63))) max-elements)
                        :feature (and (plusp (length feature)) feature)
                        :composed (plusp composed)))))

(defparameter *protocol-needs*
  '((:tensor-from) (:to-array) (:shape) (:reshape) (:transpose) (:slice)
    (:add (:add :int32 :int32) (:add :float32 :float32))
    (:mul (:mul :int32 :int32) (:mul :float32 :float32))
    (:mm (:matmul :int32 :int32) (:matmul :float32 :float32))
    (:copy (:copy :int32) (:copy :float32))
    (:as-dtype (:cast :int32 :float64) (:cast :float64 :int32)))
  "For each capability of the protocol, the (op . dtypes) that its conformance demands. The library
gives transfers and views to every backend.")

(defun derive-capabilities (backend)
  (append (loop for (capability . needs) in *protocol-needs*
                when (loop for (op . dtypes) in needs always (tenon:supports-p backend op dtypes))
                  collect capability)
          (remove-duplicates (loop for row in (tenon:list-capabilities backend)
                                   unless (assoc (getf row :op) *protocol-needs*)
                                     collect (getf row :op)))))

(defmethod ctp:capabilities ((backend tenon:backend))
  "The protocol's capabilities that BACKEND has, then its other ops, such as :ATTENTION."
  (and (open-handle backend)
       (copy-list (or (known-capabilities backend)
                      (setf (known-capabilities backend) (derive-capabilities backend))))))
