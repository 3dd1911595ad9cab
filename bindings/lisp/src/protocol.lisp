;;;; The protocol's operations. Each method is specialised on a class of ours, so none replaces
;;;; another backend's. The checks here are where the protocol is stricter than the library.

(in-package #:tenon.internal)

(defmethod ctp:tensor ((backend tenon:backend) object &key dtype order)
  (unless (member order '(nil :auto :c :f))
    (fail 'tenon:argument-error "order is ~S; use :C, :F or :AUTO" order))
  (tenon:tensor object :dtype dtype :backend backend))

(defmethod ctp:copy ((tensor tenon:tensor))
  (tenon:copy tensor))

(defmethod ctp:as-dtype ((tensor tenon:tensor) dtype)
  (tenon:cast tensor dtype))

(defmethod ctp:reshape ((tensor tenon:tensor) new-shape &key copy)
  (tenon:with-scope
    (tenon:reshape (if copy (tenon:copy tensor) tensor) new-shape)))

(defmethod ctp:transpose ((tensor tenon:tensor) axes)
  (when (some #'minusp (to-dims "axes" axes))
    (fail 'tenon:shape-error "axes is ~S; it must be a permutation of the axes from 0" axes))
  (tenon:transpose tensor axes))

(defun slice-subscript (entry)
  (typecase entry
    ((cons (eql :all) null) t)
    ((cons (eql :range) list) (rest entry))
    (t (fail 'tenon:shape-error "spec has ~S; use (:ALL) or (:RANGE start stop step)" entry))))

(defmethod ctp:slice ((tensor tenon:tensor) spec)
  (unless (and (a:proper-list-p spec) (= (length spec) (rank-of tensor)))
    (fail 'tenon:shape-error "spec is ~S; it must be a list of ~D entries, one for each axis"
          spec (rank-of tensor)))
  (apply #'tenon:view tensor (mapcar #'slice-subscript spec)))

(defun matrix-product (a b)
  (flet ((check (name operand)
           (unless (and (not (numberp operand)) (handle-of name operand) (= 2 (rank-of operand)))
             (fail 'tenon:shape-error "mm: ~A has rank ~D, not 2; TENON:MATMUL takes other ranks"
                   name (if (numberp operand) 0 (rank-of operand))))))
    (check "a" a)
    (check "b" b))
  (tenon:matmul a b))

(macrolet ((define-methods (generic function)
             `(progn
                (defmethod ,generic ((a tenon:tensor) b)
                  (,function a b))
                (defmethod ,generic (a (b tenon:tensor))
                  (,function a b))
                ;; Another backend's method for its tensor and anything would outrank the one above.
                (defmethod ,generic :before ((a ctp:tensor) (b tenon:tensor))
                  (handle-of "a" a)))))
  (define-methods ctp:add tenon:add)
  (define-methods ctp:mul tenon:mul)
  (define-methods ctp:mm matrix-product))
