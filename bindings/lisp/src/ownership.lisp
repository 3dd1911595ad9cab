;;;; The tensor class, and who frees each tensor: a scope, or else the collector.
;;;;
;;;; The collector's tensors are in a list of weak pointers that we sweep ourselves. Finalizers
;;;; would run on another thread at another time, and an allocation that failed can't wait for that.
;;;; A scope that lasts puts its tensors in that list too, so that whichever comes first frees them.
;;;; A brief one pays for no weak pointer.

(in-package #:tenon.internal)

(deftype handle () '(unsigned-byte 61))

(declaim (inline make-scope))
(defstruct (scope (:constructor make-scope (parent)))
  (parent nil :type (or null scope))
  (cells '() :type list)
  ;; The tail of CELLS that the collector knows of, and how many more it takes to prune them.
  (watched '() :type list)
  (until-prune 0 :type fixnum)
  ;; When the scope last looked at its memory, and how many tensors pass before it reads the clock.
  (looked nil :type (or null fixnum))
  (until-clock 1 :type fixnum)
  (handed-up-p nil))

(declaim (inline make-cell))
(defstruct (cell (:constructor make-cell ()))
  "The part of a tensor that its owner holds, and that outlives it."
  (handle :freed :type (or handle (member :freed :saved)))
  (scope nil :type (or null scope))
  ;; NIL once the collector watches the tensor.
  (tensor nil))

(defstruct (graph-cell (:include cell))
  "The same for a graph, which only the collector can own.")

(defgeneric dispatch-for-cell (object)
  (:method (object)
    (declare (ignore object))
    nil))

(defclass tenon:tensor (ctp:tensor)
  ((cell :initarg cell :initform (make-cell) :reader dispatch-for-cell))
  (:documentation "A tensor in libtenon's memory. The function TENON:TENSOR makes one."))

#+sbcl (declaim (inline tensor-cell))
(defun tensor-cell (object)
  "The cell of one of our tensors, or NIL for any other object."
  (the (or null cell) (values (read-sole-slot object tenon:tensor dispatch-for-cell))))

(declaim (type (or null scope) *scope*))
(defvar *scope* nil
  "This thread's innermost WITH-SCOPE.")

#+sbcl (declaim (inline release))
(defun release (cell)
  "Call with interrupts off. If two threads race here, the library refuses the second's handle."
  (let ((handle (cell-handle cell)))
    (when (integerp handle)
      (setf (cell-handle cell) :freed)
      (%tensor-free handle))))

(defun release-graph (cell)
  "As RELEASE."
  (let ((handle (cell-handle cell)))
    (when (integerp handle)
      (setf (cell-handle cell) :freed)
      (%graph-free handle))))

;;; The collector's tensors

(defvar *watched* '()
  "A (weak pointer to a tensor . its cell) for each tensor that the collector may free.")

(defvar *watched-lock* (bt:make-lock "Tenon's unscoped tensors"))

(defconstant +fewest-between-sweeps+ 1024)

(declaim (type fixnum *until-sweep*))
(defvar *until-sweep* +fewest-between-sweeps+
  "Counts down from the length of the list, so that sweeping costs each tensor a constant time.")

(defun sweep ()
  "Frees the tensors that the collector has found unreachable."
  (without-interrupts
    (bt:with-lock-held (*watched-lock*)
      (setf *watched* (delete-if (lambda (entry)
                                   (unless (tg:weak-pointer-value (car entry))
                                     (if (graph-cell-p (cdr entry))
                                         (release-graph (cdr entry))
                                         (release (cdr entry))))
                                   (not (integerp (cell-handle (cdr entry)))))
                                 *watched*)
            *until-sweep* (max +fewest-between-sweeps+ (length *watched*))))))

(defun watch (cell)
  "Call with interrupts off."
  (a:when-let ((tensor (shiftf (cell-tensor cell) nil)))
    (let ((entry (cons (tg:make-weak-pointer tensor) cell)))
      (when (bt:with-lock-held (*watched-lock*)
              (push entry *watched*)
              (minusp (decf *until-sweep*)))
        (sweep)))))

(defun watch-scopes ()
  "Lets the collector free the tensors of this thread's scopes, and forgets those that are gone."
  (without-interrupts
    (loop for scope = *scope* then (scope-parent scope)
          while scope
          do (flet ((owned-p (cell)
                      (and (eq (cell-scope cell) scope) (integerp (cell-handle cell)))))
               (loop for tail on (scope-cells scope)
                     until (eq tail (scope-watched scope))
                     do (decf (scope-until-prune scope))
                     when (owned-p (first tail))
                       do (watch (first tail)))
               (when (minusp (scope-until-prune scope))
                 (setf (scope-cells scope) (delete-if-not #'owned-p (scope-cells scope))
                       (scope-until-prune scope) (length (scope-cells scope))))
               (setf (scope-watched scope) (scope-cells scope))))))

(defun tenon:collect-garbage ()
  "Runs a full collection, and frees every tensor that nothing refers to. Tenon does this by itself
as its memory grows, and before it reports a MEMORY-ERROR."
  (watch-scopes)
  (tg:gc :full t)
  (sweep)
  (values))

(defun forget-saved-tensors ()
  (dolist (entry (shiftf *watched* '()))
    (when (integerp (cell-handle (cdr entry)))
      (setf (cell-handle (cdr entry)) :saved))))

;;; Changes of owner

#+sbcl (declaim (inline give adopt))
(defun give (tensor scope)
  "Makes SCOPE, or with NIL the collector, the owner of TENSOR. Call with interrupts off."
  (let ((cell (tensor-cell tensor)))
    (setf (cell-scope cell) scope)
    (if scope
        (push cell (scope-cells scope))
        (watch cell))))

(defun adopt (tensor handle)
  "Puts a handle from the library into a new TENSOR. Call with interrupts off."
  (let ((cell (tensor-cell tensor)))
    (setf (cell-handle cell) handle
          (cell-tensor cell) tensor))
  (give tensor *scope*))

#+sbcl (declaim (inline after-new-tensor))
(defun after-new-tensor ()
  "Call, with interrupts on, after the current owner of new tensors has gained one."
  (let ((scope *scope*))
    (cond ((null scope) (collect-if-due))
          ((minusp (decf (scope-until-clock scope))) (collect-if-lasting scope)))))

(deftype container () '(or cons (array t) hash-table))

(defun map-tensors (function object)
  "Calls FUNCTION on OBJECT if it is a tensor, or on those in its conses, arrays and hash tables."
  (if (typep object 'container)
      (let ((seen (make-hash-table :test 'eq))
            (pending (list object)))
        (flet ((visit (part)
                 (cond ((not (typep part 'container))
                        (map-tensors function part))
                       ((not (shiftf (gethash part seen) t))
                        (push part pending)))))
          (loop for next = (pop pending)
                while next
                do (etypecase next
                     (cons (visit (car next))
                      (visit (cdr next)))
                     (array (dotimes (index (array-total-size next))
                              (visit (row-major-aref next index))))
                     (hash-table (a:maphash-values #'visit next))))))
      (when (tensor-cell object)
        (funcall function object))))

(defun hand-up (object scope)
  "Passes the tensors in OBJECT that SCOPE owns to the current owner of new ones."
  (flet ((pass (tensor)
           (when (eq (cell-scope (tensor-cell tensor)) scope)
             (without-interrupts (give tensor *scope*))
             (setf (scope-handed-up-p scope) t))))
    (declare (dynamic-extent #'pass))
    (map-tensors #'pass object)))

(defun close-scope (scope)
  (without-interrupts
    (dolist (cell (shiftf (scope-cells scope) '()))
      (when (eq (cell-scope cell) scope)
        (release cell)))))

#+sbcl (declaim (inline call-with-scope))
(defun call-with-scope (body)
  (declare (function body))
  ;; The values wait in a list, since carrying an unknown number of them through the cleanup costs
  ;; SBCL more than a small op does.
  (let ((scope (make-scope *scope*))
        (results '()))
    (unwind-protect
         (progn
           (setf results (multiple-value-list (let ((*scope* scope)) (funcall body))))
           (dolist (result results)
             (when (and (scope-cells scope) (not (typep result '(or symbol number))))
               (hand-up result scope)))
           ;; Not left to the cleanup, which an interrupt that landed at its start would abandon.
           (close-scope scope))
      (when (scope-cells scope)
        (close-scope scope)))
    (when (scope-handed-up-p scope)
      (after-new-tensor))
    (if (and results (null (rest results)))
        (first results)
        (values-list results))))

(defmacro tenon:with-scope (&body body)
  "Runs BODY, then frees the tensors that this thread made in it, except those given to KEEP and
those in BODY's values, alone or inside lists, arrays and hash tables. These pass to the enclosing
scope, or to the collector. A non-local exit returns no values, so it spares only what was kept.
Tensors that nothing refers to any more may be collected sooner."
  `(call-with-scope (lambda () ,@body)))

(defun tenon:keep (object)
  "Takes a tensor, or those inside lists, arrays and hash tables, out of every scope, and returns
OBJECT. They then live until FREE, or until nothing refers to them."
  (map-tensors (lambda (tensor)
                 (without-interrupts
                   (when (cell-scope (tensor-cell tensor))
                     (give tensor nil))))
               object)
  (collect-if-due)
  object)

(defun tenon:free (object)
  "Frees a tensor now, or those inside lists, arrays and hash tables. Freeing twice does nothing.
Views are tensors of their own, and the memory goes with the last of them."
  (unless (typep object '(or null container tenon:tensor))
    (fail 'tenon:argument-error "object is ~S; it must be a tensor, or a list, array or hash table"
          object))
  (map-tensors (lambda (tensor) (without-interrupts (release (tensor-cell tensor)))) object)
  (values))
