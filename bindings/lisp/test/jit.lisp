;;;; JIT and seeds. tests/api has the rules of graphs themselves.

(in-package #:tenon.test)

(test jit-keeps-a-graph-for-each-shape-dtype-and-backend
  (let* ((calls 0)
         (twice (tn:jit (lambda (x) (incf calls) (tn:add x x))))
         (square (floats #2A((0 1) (2 3)))))
    (holds #2A((0 2) (4 6)) (funcall twice square))
    (holds #2A((0 4) (2 6)) (funcall twice (tn:transpose square)))
    (is (= 1 calls))
    (loop repeat 2
          do (dolist (x (list (tn:reshape square 4) (tn:cast square :int8) (tn:to square :auto)))
               (is (string= (princ-to-string (tn:add x x)) (princ-to-string (funcall twice x))))))
    (is (= 4 calls (tn:graph-count twice)))))

(test jit-tells-other-arguments-by-value
  (let* ((calls 0)
         (number (tn:jit (lambda (value) (declare (ignore value)) (incf calls))))
         (word (copy-seq "ab")))
    (flet ((all ()
             (mapcar number (list 1 1.0 1d0 0.0 -0.0 (internal::quiet-nan) (expt 2 (+ 70 (random 1)))
                                  1/2 t nil :a #\a word (copy-seq "AB") (vector #\a #\b) (list 1 2)
                                  (cons 1 2) '((1) 2) '((1 2)) #2A((1 2)) #(1 2) #'tn:exp #'tn:log
                                  (tn:backend :cpu) (a:plist-hash-table '(:a 1))
                                  (a:plist-hash-table '(:a 2))))))
      (let ((first (all)))
        (is (equal (a:iota (length first) :start 1) first))
        (is (equal first (all)))
        (setf (char word 0) #\c)
        (is (= (1+ (length first)) (funcall number word)))))))

(test jit-refuses-what-it-cannot-compare-or-repeat
  (let ((circle (list 1)))
    (setf (cdr circle) circle)
    (refuses tn:argument-error "circular" (funcall (tn:jit #'identity) circle))
    (setf (car circle) circle)
    (refuses tn:argument-error "circular" (funcall (tn:jit #'identity) circle)))
  (refuses tn:argument-error "RANDOM-STATE" (funcall (tn:jit #'identity) *random-state*))
  (refuses tn:argument-error "RANDOM-STATE" (funcall (tn:jit (constantly *random-state*))))
  (refuses tn:argument-error "key" (funcall (tn:jit #'identity) (a:plist-hash-table (list (ints 1) 1))))
  (refuses tn:argument-error "changed a list"
           (funcall (tn:jit (lambda (state) (setf (first state) (tn:neg (first state)))))
                    (list (floats 1))))
  (refuses tn:unsupported-error "with-borrowed"
           (funcall (tn:jit (lambda () (tn:with-borrowed (x (typed 'single-float '(1.0))) (tn:neg x))))))
  (refuses tn:unsupported-error "" (funcall (tn:jit #'tn:item) (floats 1)))
  (refuses tn:argument-error "capacity" (tn:jit #'identity :capacity 0))
  (refuses tn:argument-error "function" (tn:jit 1))
  (is-false (tn:recording-p)))

(test jit-takes-one-tensor-twice-or-one-that-is-also-captured
  (let* ((x (floats 1))
         (y (floats 10))
         (combine (tn:jit (lambda (a b) (tn:add (tn:sub a (tn:mul 2 b)) (tn:mul 100 x))))))
    (holds 99 (funcall combine x x))
    (holds 81 (funcall combine x y))
    (holds 90 (funcall combine y y))))

(test jit-takes-and-returns-nested-values
  (let ((jit (tn:jit (lambda (table &key x)
                       (let ((y (tn:sub (tn:mul x (gethash :a table)) (gethash :b table))))
                         (values y (list :text (copy-seq "ab") (vector (tn:neg y))) table))))))
    (dolist (a '(1 2 3))
      (multiple-value-bind (y list table)
          (funcall jit (a:plist-hash-table (list :a (floats a) :b (floats 1))) :x (floats 10))
        (holds (1- (* 10 a)) y)
        (holds (- 1 (* 10 a)) (aref (third list) 0))
        (holds a (gethash :a table))
        (is (string= "ab" (second list)))
        (setf (char (second list) 0) #\c)))
    (is (= 1 (tn:graph-count jit)))))

(test jit-repeats-writes-and-starts-from-the-lisps-data-each-time
  (let* ((total (floats 0))
         (step (tn:jit (lambda (w)
                         (let ((two (tn:tensor (typed 'double-float '(1d0 0d0)) :dtype :float32)))
                           (setf (tn:ref two 1) 1)
                           (tn:add two 1 :into two)
                           (tn:add w (tn:take two (ints 1)) :into w)
                           (tn:add total w :into total)
                           (values))))))
    (dolist (start '(1 5 9))
      (let ((w (typed 'single-float (list (float start)))))
        (tn:with-borrowed (lent w)
          (is (null (multiple-value-list (funcall step (tn:select lent 0))))))
        (is (= (+ start 2) (aref w 0)))))
    (holds 21 total)))

(test an-exit-from-jit-leaves-the-thread-as-it-was
  (let* ((exits t)
         (flaky (tn:jit (lambda (indices)
                          (when (shiftf exits nil)
                            (throw :out :left))
                          (tn:take (floats #(7)) indices)))))
    (is (eq :left (catch :out (funcall flaky (ints 0)))))
    (is (equal '(nil 0) (list (tn:recording-p) (tn:graph-count flaky))))
    (holds 7 (funcall flaky (ints 0)))
    (refuses tn:index-error "" (funcall flaky (ints 1)))))

#+sbcl
(test timeouts-leave-no-recording-behind
  (let ((scale (tn:jit #'tn:mul :capacity 1))
        (x (floats 1)))
    (is (loop repeat 500
              do (handler-case (bt:with-timeout (0.001)
                                 (loop for count from 0
                                       do (tn:with-scope (funcall scale x (ash count -1)) nil)))
                   (bt:timeout ()))
              never (tn:recording-p)))
    (holds 3 (funcall scale x 3))))

(test jit-drops-the-least-recently-used-graph-and-is-a-plain-call-in-a-recording
  (let* ((calls 0)
         (scale (tn:jit (lambda (x factor) (incf calls) (tn:mul x factor)) :capacity 2))
         (outer (tn:jit (lambda (x) (tn:add (funcall scale x 2) 1)) :fused nil)))
    (refuses tn:argument-error "no graph" (tn:graph-summary scale))
    (is (equal '(1 2 2 3 3 4) (loop for factor in '(1 2 1 3 1 2)
                                    do (funcall scale (floats 1) factor)
                                    collect calls)))
    (is (search "mul" (tn:graph-summary scale)))
    (is (eql 0 (search "digraph" (tn:graph-picture scale))))
    (holds 3 (funcall outer (floats 1)))
    (holds 5 (funcall outer (floats 2)))
    (is (= 5 calls))))

(test jits-results-belong-to-the-scope-and-its-graphs-outlive-it
  (let* ((jit (tn:with-scope
                (let* ((weights (tn:ones 262144))
                       (jit (tn:jit (lambda (x) (tn:sum (tn:mul x weights))))))
                  (funcall jit (floats 1))
                  jit)))
         (result (tn:with-scope (list (funcall jit (floats 2)))))
         (dropped nil))
    (holds 524288 (first result))
    (tn:with-scope (setf dropped (funcall jit (floats 3))) nil)
    (is-false (tn:live-p dropped))
    (let ((before (bytes-in-use)))
      (tn:forget-graphs jit)
      (is (<= 1048576 (- before (bytes-in-use)))))))

(test the-collector-frees-graphs
  (tn:collect-garbage)
  (let ((before (bytes-in-use)))
    (in-thread (lambda ()
                 (loop repeat 20
                       do (tn:with-scope
                            (let ((weights (tn:ones 262144)))
                              (funcall (tn:jit (lambda () (tn:sum weights))))
                              nil)))))
    (tn:collect-garbage)
    (is (< (- (bytes-in-use) before) (* 10 1048576)))))

(test threads-push-out-each-others-graphs
  (let ((scale (tn:jit #'tn:mul :capacity 2)))
    (flet ((start (factor)
             (bt:make-thread
              (lambda ()
                (ignore-errors
                 (loop for value below 50
                       always (= (* value factor) (tn:item (funcall scale (floats value) factor)))))))))
      (is (every #'bt:join-thread (mapcar #'start '(1 2 3 1)))))))

(test a-seed-in-a-tensor-is-read-at-each-run
  (dolist (make (list #'tn:uniform #'tn:normal))
    (let ((draw (tn:jit (lambda (seed)
                          (values (funcall make 4 :seed seed) (funcall make 4 :seed 7))))))
      (dolist (seed (list 1 2 (1- (expt 2 64))))
        (multiple-value-bind (changing fixed) (funcall draw (tn:tensor seed :dtype :uint64))
          (holds (tn:to-array (funcall make 4 :seed seed)) changing)
          (holds (tn:to-array (funcall make 4 :seed 7)) fixed))))))

(test unseeded-runs-follow-the-random-state
  (let ((state (make-random-state))
        (draw (tn:jit (lambda () (list (tn:uniform 4) (tn:uniform 4) (tn:normal 4)))))
        (plain (tn:jit #'tn:neg)))
    (flet ((thrice ()
             (let ((*random-state* (make-random-state state)))
               (loop repeat 3
                     do (funcall plain (floats 1))
                     append (mapcar #'tn:to-array (funcall draw))))))
      (let ((first (thrice)))
        (is (= 9 (length (remove-duplicates first :test #'equalp))))
        (is (equalp first (thrice)))))))
