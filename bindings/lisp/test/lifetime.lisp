;;;; Scopes, finalizers and saved images.

(in-package #:tenon.test)

(test a-scope-frees-all-but-its-results-and-what-is-kept
  (let ((outer (tn:ones 1)) dropped kept)
    (multiple-value-bind (first nested)
        (tn:with-scope
          (setf dropped (tn:ones 1)
                kept (tn:keep (tn:ones 1)))
          (let ((nested (list outer (vector (a:plist-hash-table (list :key (tn:ones 1)))))))
            (values (tn:view dropped) (nconc nested nested))))
      (refuses tn:handle-error "x has been freed" (tn:neg dropped))
      (dolist (survivor (list outer kept first (gethash :key (aref (second nested) 0))))
        (holds #(1) survivor)))))

(test results-pass-to-the-enclosing-scope
  (let (returned kept)
    (tn:with-scope
      (setf returned (tn:with-scope (tn:ones 1))
            kept (tn:with-scope (tn:keep (tn:ones 1))))
      (is-true (tn:live-p returned))
      nil)
    (is-false (tn:live-p returned))
    (is-true (tn:live-p kept))))

(test a-scope-leaves-nothing-behind-however-it-ends
  (tn:collect-garbage)
  (let ((before (bytes-in-use)))
    (tn:with-scope (tn:add (tn:tensor #(1 2) :dtype :float16) 1) nil)
    (signals tn:shape-error (tn:with-scope (tn:where 1 (tn:ones 2) (tn:ones 3))))
    (is-false (tn:live-p (catch 'out (tn:with-scope (throw 'out (tn:ones 100))))))
    (is (<= (bytes-in-use) before))))

(test a-scope-gives-up-only-what-is-unreachable
  (tn:collect-garbage)
  (let ((before (bytes-in-use)) held)
    (tn:with-scope
      (setf held (tn:with-scope (prog1 (tn:ones 1) (tn:collect-garbage))))
      (loop repeat 40 do (tn:ones 250000))
      (tn:with-scope (tn:collect-garbage))
      ;; The collector is conservative, so a few may stay.
      (is (< (bytes-in-use) (+ before 10000000)))
      (holds #(1) held)
      nil)
    (is-false (tn:live-p held))
    (is (<= (bytes-in-use) before))))

(test free-is-immediate-and-idempotent
  (let* ((x (tn:ones 1000000))
         (before (bytes-in-use)))
    (tn:free x)
    (is (<= (bytes-in-use) (- before 4000000)))
    (let ((next (tn:ones 1)))
      (tn:free (list x x))
      (holds #(1) next))
    (refuses tn:handle-error "freed" (tn:shape x))
    (refuses tn:argument-error "object is 3" (tn:free 3))))

(test running-out-of-memory-collects-first
  (tn:collect-garbage)
  (setf (tn:memory-limit :cpu) (+ (bytes-in-use) 50000000))
  (unwind-protect
       (progn (is (= 40 (loop repeat 40 sum (tn:ref (tn:ones 1000000) 0))))
              (is (= 40 (tn:with-scope (loop repeat 40 sum (tn:ref (tn:ones 1000000) 0)))))
              (refuses tn:memory-error "limit" (tn:ones 20000000)))
    (setf (tn:memory-limit :cpu) nil))
  (is (null (tn:memory-limit :cpu)))
  (tn:trim-memory :cpu)
  (is (zerop (getf (tn:memory-stats :cpu) :cached))))

(test tensors-move-between-threads
  (tn:with-scope
    (let* ((made (in-thread (lambda () (ints #(1 2)))))
           (doubled (in-thread (lambda () (tn:mul made 2)))))
      (in-thread (lambda () (tn:free made)))
      (is-false (tn:live-p made))
      (holds #(2 4) doubled)))
  (let (made)
    (tn:with-scope (setf made (in-thread (lambda () (tn:ones 1)))) nil)
    (is-true (tn:live-p made) "A scope took a tensor from another thread")))

(test threads-compute-while-another-collects
  (flet ((count-up ()
           (ignore-errors (let ((x (ints 0)))
                            (dotimes (step 3000 (tn:item x))
                              (setf x (tn:add x (tn:ones '() :dtype :int32))))))))
    (let ((threads (loop repeat 3 collect (bt:make-thread #'count-up))))
      (loop repeat 5 do (tn:collect-garbage))
      (is (equal '(3000 3000 3000) (mapcar #'bt:join-thread threads))))))
