;;;; Elements and parts of a tensor, as places.

(in-package #:tenon.internal)

(defun view-axis (x axis subscript)
  (cond ((eq subscript t)
         x)
        ((integerp subscript)
         (tenon:select x subscript :axis axis))
        ((and (a:proper-list-p subscript) (<= (length subscript) 3))
         (destructuring-bind (&optional start stop step) subscript
           (tenon:slice x :axis axis :start start :stop stop :step step)))
        (t
         (fail 'tenon:argument-error "the subscript for axis ~D is ~S; it must be T, an integer, or ~
                                      a list (start stop step)" axis subscript))))

(defun tenon:view (x &rest subscripts)
  "A view of X, with a subscript for each of its first axes: T for all of the axis; an integer for
one position, dropping the axis; or a list (start stop step) as in SLICE, where any may be NIL or
left off. SETF writes a number or a tensor there, with broadcasting."
  (when (> (length subscripts) (rank-of x))
    (fail 'tenon:shape-error "there are ~D subscripts, and x has rank ~D"
          (length subscripts) (rank-of x)))
  (tenon:with-scope
    ;; From the last, so that dropping an axis renumbers none that is still to come.
    (let ((part x))
      (loop for axis downfrom (1- (length subscripts))
            for subscript in (reverse subscripts)
            do (setf part (view-axis part axis subscript)))
      (if (eq part x) (call %view x :new) part))))

(defun (setf tenon:view) (value x &rest subscripts)
  (tenon:with-scope
    (let ((part (apply #'tenon:view x subscripts)))
      (tenon:assign (if (typep value 'ctp:tensor) value (fitted value (ctp:dtype part) t)) part)
      value)))

(defun check-element-subscripts (x subscripts)
  (unless (= (length subscripts) (rank-of x))
    (fail 'tenon:shape-error "x has rank ~D, and the subscripts are ~:S; TENON:VIEW takes fewer"
          (rank-of x) subscripts))
  (unless (every #'integerp subscripts)
    (fail 'tenon:argument-error "the subscripts are ~S; they must be integers" subscripts)))

(defun tenon:ref (x &rest subscripts)
  "The number at SUBSCRIPTS, one integer for each axis of X. A negative one counts from the end.
SETF writes a number there."
  (check-element-subscripts x subscripts)
  (tenon:with-scope
    (tenon:item (if (= 1 (tenon:block-size (ctp:dtype x)))
                    (apply #'tenon:view x subscripts)
                    ;; No view can cut through a quantized block.
                    (tenon:take (apply #'tenon:view x (butlast subscripts))
                                (a:lastcar subscripts))))))

(defun (setf tenon:ref) (value x &rest subscripts)
  (check-element-subscripts x subscripts)
  (setf (apply #'tenon:view x subscripts) value))
