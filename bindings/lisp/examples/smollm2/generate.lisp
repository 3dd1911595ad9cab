;;;; The decoding loop: a prompt in, and its likeliest continuation out.

(in-package #:tenon-examples.smollm2)

(defun predict (context tokens)
  (tn:with-scope
    (let* ((logits (feed context tokens))
           (best (tn:item (tn:argmax logits))))
      ;; A NaN counts as the largest, so one look finds any.
      (unless (finite-p (tn:select logits best))
        (error "The logits after position ~D are not finite~@[, nor is the cache of layer ~D~]."
               (1- (context-length context)) (position-if-not #'finite-p (context-caches context))))
      best)))

(defun generate (model prompt count &key (on-token #'identity))
  "The ids that follow the list PROMPT when the likeliest is always taken: COUNT of them, or fewer if
the model ends the text. ON-TOKEN is called with each as it comes."
  (tn:with-scope
    (let ((context (make-context model (+ (length prompt) count))))
      (unwind-protect (loop repeat count
                            for tokens = prompt then (list next)
                            for next = (predict context tokens)
                            until (member next (model-end-tokens model))
                            do (funcall on-token next)
                            collect next)
        (tn:forget-graphs (context-step context))))))

(defun main (folder &key (prompt "A compiler turns source code into") (count 48) (dtype :q8-0))
  "Prints PROMPT, and COUNT more tokens from the model in FOLDER."
  (let ((tokenizer (load-tokenizer folder))
        (pending '()))
    (write-string prompt)
    (generate (load-model folder :dtype dtype) (encode tokenizer prompt) count
              :on-token (lambda (id)
                          (let ((text (decode tokenizer (a:appendf pending (list id)))))
                            ;; A token may end in the middle of a character.
                            (unless (a:ends-with (code-char #xfffd) text)
                              (write-string text)
                              (finish-output)
                              (setf pending '())))))
    (write-line (decode tokenizer pending))
    (values)))
