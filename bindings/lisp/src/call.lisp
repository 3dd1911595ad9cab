;;;; The one way into the library: CALL converts the arguments by their C types, holds interrupts
;;;; back, turns a status into a condition, and gives each new tensor an owner.

(in-package #:tenon.internal)

(declaim (inline ensure-library))
(defun ensure-library ()
  (unless *library*
    (tenon:load-library)))

(defun signal-status (status message)
  (if (= status +err-unsupported+)
      ;; The library's message starts with the op's name.
      (error 'tenon:unsupported-error
             :message message :backend nil :context message
             :missing-capabilities (list (to-keyword (subseq message 0 (position #\: message)))))
      (error (a:switch (status :test #'=)
               (+err-argument+ 'tenon:argument-error)
               (+err-handle+ 'tenon:handle-error)
               (+err-shape+ 'tenon:shape-error)
               (+err-dtype+ 'tenon:dtype-error)
               (+err-backend+ 'tenon:backend-error)
               (+err-index+ 'tenon:index-error)
               (+err-unavailable+ 'tenon:unavailable-error)
               (+err-memory+ 'tenon:memory-error)
               (+err-device+ 'tenon:device-error)
               (+err-io+ 'tenon:io-error)
               (+err-format+ 'tenon:format-error)
               (+err-internal+ 'tenon:internal-error)
               (t 'tenon:error))
             :message message)))

(defun to-keyword (c-name)
  (a:make-keyword (substitute #\- #\_ (string-upcase c-name))))

(defun recover (status message retried)
  "Returns if the failed call is worth making again, and otherwise signals."
  (if (and (= status +err-memory+) (not retried))
      (tenon:collect-garbage)
      (signal-status status message)))

(defmacro run-call (call &body on-success)
  (a:with-gensyms (retried status message)
    `(loop initially (ensure-library)
           for ,retried = nil then t
           do (let ((,status +ok+) (,message nil))
                (without-interrupts
                  (if (eql (setf ,status ,call) +ok+)
                      (progn ,@on-success)
                      ;; Read here, before an interrupt's own calls can replace it.
                      (setf ,message (last-error)))
                  nil)
                (if ,message (recover ,status ,message ,retried) (return))))))

(defun last-error ()
  "Out of line, since decoding a string takes much code."
  (%last-error))

(defun free-scalars (scalars)
  (without-interrupts
    (dolist (handle (shiftf (car scalars) '()))
      (%tensor-free handle))))

(eval-when (:compile-toplevel :load-toplevel :execute)
  (defstruct plan
    "The pieces of one CALL, each list in reverse."
    (scalars (gensym "SCALARS"))
    bindings wrappers c-arguments on-success alive results makes-tensor-p)

  (defun plan-binding (plan form)
    (let ((variable (gensym)))
      (push (list variable form) (plan-bindings plan))
      variable))

  (defun plan-argument (plan form)
    (push (plan-binding plan form) (plan-c-arguments plan)))

  (defun plan-object (plan form)
    (first (push (plan-binding plan form) (plan-alive plan))))

  (defun plan-out (plan type)
    "Adds a pointer to a TYPE, and returns a form that reads it."
    (let ((pointer (gensym "OUT")))
      (push `(cffi:with-foreign-object (,pointer ',type)) (plan-wrappers plan))
      (push pointer (plan-c-arguments plan))
      `(cffi:mem-ref ,pointer ',type)))

  (defun plan-tensor-result (plan into)
    ;; The instance is made ahead, so that little runs while interrupts are held back.
    (let ((tensor (plan-binding plan `(or ,into (make-instance 'tenon:tensor 'cell (make-cell))))))
      (push `(when (null ,into) (adopt ,tensor ,(plan-out plan 'tenon-tensor)))
            (plan-on-success plan))
      (push tensor (plan-results plan))
      (setf (plan-makes-tensor-p plan) t)))

  (defun plan-operand (plan name form optional)
    (let ((operand (plan-object plan form)))
      (plan-argument plan `(cond ,@(when optional `(((null ,operand) 0)))
                                 ((realp ,operand) (scalar-handle ,name ,operand ,(plan-scalars plan)))
                                 (t (handle-of ,name ,operand))))))

  (defun plan-list (plan form)
    (let ((vector (plan-binding plan form))
          (pointer (gensym "LIST")))
      (push `(cffi:with-pointer-to-vector-data
                (,pointer (or ,vector (load-time-value (to-dims "" '())))))
            (plan-wrappers plan))
      (push `(if ,vector ,pointer (cffi:null-pointer)) (plan-c-arguments plan))
      (plan-argument plan `(length ,vector))))

  (defun plan-parameter (plan form parameter type)
    "Plans one of CALL's arguments, and returns how many C parameters it stands for."
    (let ((name (string-downcase parameter)))
      (case (if (consp form) (first form) form)
        (:out (let ((result (plan-binding plan nil)))
                (push `(setf ,result ,(plan-out plan (second type))) (plan-on-success plan))
                (push result (plan-results plan))))
        (:new (plan-tensor-result plan nil))
        (:into (let ((into (plan-object plan (second form))))
                 (plan-argument plan `(if ,into (handle-of ,name ,into) +new+))
                 (plan-tensor-result plan into)
                 (return-from plan-parameter 2)))
        (:list (plan-list plan (second form))
         (return-from plan-parameter 2))
        (:optional (plan-operand plan name (second form) t))
        (:tensor (plan-argument plan `(handle-of ,name ,(plan-object plan (second form)))))
        (:raw (plan-argument plan (second form)))
        (t (case type
             (tenon-tensor (plan-operand plan name form nil))
             (tenon-backend (plan-argument plan `(backend-handle ,form)))
             (tenon-dtype (plan-argument plan `(dtype-number ,form)))
             (:int64 (plan-argument plan `(to-int64 ,name ,form)))
             ((:uint64 :size) (plan-argument plan `(to-uint64 ,name ,form)))
             (:double (plan-argument plan `(to-double ,name ,form)))
             (utf-8-string (plan-argument plan `(to-c-string ,name ,form)))
             (t (plan-argument plan form)))))
      1))

  (defun expand-plan (plan function)
    (let ((scalars (plan-scalars plan))
          (run `(keeping-alive ,(plan-alive plan)
                  (run-call (,function ,@(reverse (plan-c-arguments plan)))
                    ,@(plan-on-success plan)))))
      (dolist (wrapper (plan-wrappers plan))
        (setf run (append wrapper (list run))))
      (let ((form `(let* ,(reverse (plan-bindings plan))
                     ,run
                     ,@(when (plan-makes-tensor-p plan) '((after-new-tensor)))
                     (values ,@(reverse (plan-results plan))))))
        (if (member scalars (a:flatten (plan-bindings plan)))
            `(let ((,scalars (list '())))
               (declare (dynamic-extent ,scalars))
               ;; Not left to the cleanup, which an interrupt that landed at its start would abandon.
               (unwind-protect (multiple-value-prog1 ,form
                                 (when (car ,scalars) (free-scalars ,scalars)))
                 (when (car ,scalars) (free-scalars ,scalars))))
            form)))))

(defmacro call (function &rest arguments)
  "Calls FUNCTION of c-api.lisp, and returns its outputs. An argument is a form, converted as its C
type needs (a number where C takes a tensor becomes a weak scalar), or one of these:

  (:OPTIONAL form)  a tensor, a number, or NIL
  (:TENSOR form)    a tensor, and not a number
  (:RAW form)       passed as it is
  (:LIST form)      a pointer and a count, from a specialised simple vector, or NULL from NIL
  (:INTO form)      an op's `into` and `out`; returns that tensor, or for NIL a new one
  :NEW              returns a new tensor
  :OUT              returns the value that the function stores"
  (let ((plan (make-plan))
        (parameters (c-parameters function)))
    (dolist (argument arguments)
      (assert parameters () "~S has too many arguments." function)
      (setf parameters (nthcdr (apply #'plan-parameter plan argument (first parameters)) parameters)))
    (assert (null parameters) () "~S has too few arguments." function)
    (expand-plan plan function)))

(defun scalar-handle (name number scalars)
  "A weak scalar's handle. It joins the list in the car of SCALARS before any interrupt can lose it."
  (let ((value (cond ((typep number '(or (signed-byte 64) (unsigned-byte 64))) number)
                     ((and (not (integerp number)) (nearest-double number)))
                     (t (fail 'tenon:dtype-error "~A is ~S, which fits no dtype~:[~; as an integer; ~
                                                  make it a float~]" name number (integerp number))))))
    (cffi:with-foreign-object (out 'tenon-tensor)
      (run-call (typecase value
                  ((signed-byte 64) (%scalar-i64 value out))
                  ((unsigned-byte 64) (%scalar-u64 value out))
                  (t (%scalar-f64 value out)))
        (push (cffi:mem-ref out 'tenon-tensor) (car scalars))))
    (first (car scalars))))

(defmacro with-struct ((pointer type &rest fields) &body body)
  "Binds POINTER to a struct that is zero but for its size and for FIELDS, each (name value)."
  (let ((size (cffi:foreign-type-size `(:struct ,type))))
    `(cffi:with-foreign-object (,pointer :uint64 ,(/ size 8))
       (dotimes (word ,(/ size 8))
         (setf (cffi:mem-aref ,pointer :uint64 word) 0))
       (setf ,@(loop for (name value) in (cons (list 'struct-size size) fields)
                     collect `(cffi:foreign-slot-value ,pointer '(:struct ,type) ',name)
                     collect value))
       ,@body)))

(defmacro ask-struct (type (function &rest arguments) &rest fields)
  "Has FUNCTION fill a struct of TYPE, and returns a plist of its FIELDS."
  (a:with-gensyms (pointer)
    `(with-struct (,pointer ,type)
       (call ,function ,@arguments ,pointer)
       (list ,@(loop for field in fields
                     collect (a:make-keyword field)
                     collect `(cffi:foreign-slot-value ,pointer '(:struct ,type) ',field))))))

(defmacro ask-list (element-type (function &rest arguments))
  "The vector that FUNCTION writes into its last parameters, (buffer, capacity, length)."
  (a:with-gensyms (buffer)
    `(let ((,buffer (make-array (call ,function ,@arguments (:list nil) :out)
                                :element-type ',element-type)))
       (subseq ,buffer 0 (call ,function ,@arguments (:list ,buffer) :out)))))

(defmacro ask-text (call)
  `(let ((octets (ask-list (unsigned-byte 8) ,call)))
     (cffi:with-pointer-to-vector-data (text octets)
       (values (cffi:foreign-string-to-lisp text :encoding :utf-8)))))
