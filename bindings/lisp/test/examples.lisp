;;;; The example programs.

(in-package #:tenon.test)

(defun output-of (function &rest arguments)
  (with-output-to-string (*standard-output*)
    (apply function arguments)))

(test k-means-recovers-the-clusters
  (multiple-value-bind (centres clusters)
      (k-means:k-means (k-means:blobs #2A((0 0) (20 2) (-4 30)) 400) 3)
    (let ((first-three (tn:slice clusters :stop 3)))
      (holds 1 (tn:all (tn:eq (tn:reshape clusters '(-1 3)) first-three)))
      ;; The mean of 400 points has a standard error of 0.05.
      (is (< (tn:item (tn:max (tn:abs (tn:sub (tn:take centres first-three)
                                              (floats #2A((0 0) (20 2) (-4 30)))))))
             0.25))))
  (says ":FLOAT32 (3 2)" (output-of #'k-means:main)))

(test the-network-learns-the-spirals
  (let ((network (two-layer:make-network 2 64 3)))
    (flet ((accuracy (seed)
             (multiple-value-call #'two-layer:accuracy network (two-layer:spirals 3 100 :seed seed))))
      (is (< (accuracy 1) 0.6))
      (is-true (multiple-value-call #'two-layer:train network (two-layer:spirals 3 100)))
      (is (= 1 (accuracy 1)))
      (is (> (accuracy 20) 0.95))))
  (says "learnt three spirals" (output-of #'two-layer:main)))

(test viterbi-finds-the-best-of-all-paths
  (let ((start #(0.5d0 0.3d0 0.2d0))
        (moves #2A((0.6d0 0.3d0 0.1d0) (0.15d0 0.2d0 0.65d0) (0.45d0 0.05d0 0.5d0)))
        (shows #2A((0.9d0 0.1d0) (0.35d0 0.65d0) (0.2d0 0.8d0))))
    (dolist (seen '((1) (0 1 1 0 1) (1 0 0 1 1)))
      (flet ((chance (path)
               (* (aref start (first path))
                  (reduce #'* (mapcar (a:curry #'aref moves) path (rest path)))
                  (reduce #'* (mapcar (a:curry #'aref shows) path seen)))))
        (let ((best (a:extremum (apply #'a:map-product #'list (mapcar (constantly '(0 1 2)) seen))
                                #'> :key #'chance)))
          (multiple-value-bind (path score)
              (viterbi:viterbi (tn:tensor start) (tn:tensor moves) (tn:tensor shows)
                               (ints (coerce seen 'vector)))
            (is (equal best path))
            (is (near-p (log (chance best)) score 1d-12)))))))
  (says "Loaded: ..........################..........." (output-of #'viterbi:main)))

(defmacro with-model-folder ((folder) &body body)
  `(let ((,folder (uiop:getenvp "TENON_TEST_MODEL")))
     (cond (,folder ,@body)
           ((uiop:getenvp "CI") (fiveam:fail "TENON_TEST_MODEL is not set, and CI may not skip"))
           (t (fiveam:skip "TENON_TEST_MODEL does not name a folder with SmolLM2-135M-Instruct")))))

(defun reference-cases ()
  (smollm2:field (smollm2:read-json (merge-pathnames "tests/generate/smollm2-reference.json"
                                                     internal::*checkout*))
                 "cases"))

(test smollm2-matches-the-reference
  (with-model-folder (folder)
    (let ((tokenizer (smollm2:load-tokenizer folder))
          (model (smollm2:load-model folder)))
      ;; The ids are those of Hugging Face's tokenizers.
      (let ((text (format nil "<|im_start|>user~%I'll  go,~%~%  we've   12 cats!?  <|im_end|>"))
            (ids '(1 4093 198 57 3060 216 685 28 8866 392 3543 333 33 34 7680 17 47 256 2)))
        (is (equal ids (smollm2:encode tokenizer text)))
        (is (equal text (smollm2:decode tokenizer ids))))
      (is (= 3 (length (reference-cases))))
      (dolist (case (reference-cases))
        (flet ((expected (name) (smollm2:field case name)))
          (let* ((prompt (smollm2:encode tokenizer (expected "prompt")))
                 (ids (smollm2:generate model prompt 24)))
            (is (equal (expected "prompt_ids") prompt))
            (is (equal (expected "greedy_ids") ids))
            (is (equal (expected "text") (smollm2:decode tokenizer ids)))
            (multiple-value-bind (logits best)
                (tn:top-k (smollm2:feed (smollm2:make-context model 32) prompt) 5)
              (holds (coerce (expected "first_top5_ids") 'vector) best)
              (check-values 'logits (coerce (expected "first_top5_logits") 'vector) logits 1d-4)))))
      (refuses error "0 tokens" (smollm2:generate model '() 1))
      (refuses error "the model takes 8192" (smollm2:generate model '(1) 10000)))))

(test smollm2-writes-with-quantized-weights
  (with-model-folder (folder)
    (says "source code into machine code" (output-of #'smollm2:main folder :count 2)))
  (refuses error "fetch-model.sh" (smollm2:main "/absent")))

(test smollm2-classes-characters-as-unicode-does
  (is (equal '(:digit :digit :digit :letter :letter :space :other :other)
             (mapcar (lambda (code) (smollm2::kind (code-char code)))
                     '(#xbd #x2167 #x1e950 #xe9 #x1e900 #x3000 #x180e #x1f600)))))

(defun write-tiny-llama (folder &optional (change #'identity))
  "Its config ties the head. CHANGE gets the hash table of weights."
  (a:write-string-into-file
   (substitute #\" #\' "{'model_type': 'llama', 'tie_word_embeddings': true, 'hidden_size': 32,
     'num_hidden_layers': 1, 'num_attention_heads': 2, 'num_key_value_heads': 2, 'eos_token_id': [99],
     'rms_norm_eps': 0.00001, 'rope_theta': 100, 'max_position_embeddings': 64}")
   (in folder "config.json") :if-exists :supersede)
  (let ((weights (make-hash-table :test 'equal)))
    (loop for part in '("input_layernorm" "post_attention_layernorm" "self_attn.q_proj"
                        "self_attn.k_proj" "self_attn.v_proj" "self_attn.o_proj" "mlp.gate_proj"
                        "mlp.up_proj" "mlp.down_proj")
          for seed from 1
          do (setf (gethash (format nil "model.layers.0.~A.weight" part) weights)
                   (if (search "norm" part)
                       (tn:ones 32)
                       (tn:normal '(32 32) :deviation 0.2 :seed seed))))
    (setf (gethash "model.norm.weight" weights) (tn:ones 32)
          (gethash "model.embed_tokens.weight" weights) (tn:normal '(32 32) :seed 0))
    (funcall change weights)
    (tn:save-tensors (in folder "model.safetensors") weights)
    folder))

(test the-llama-example-follows-its-weights
  (with-folder (folder)
    (labels ((model (change)
               (smollm2:load-model (write-tiny-llama folder change) :dtype :bfloat16))
             (logits (change)
               (smollm2:feed (smollm2:make-context (model change) 8) '(1 2 3)))
             (scaling (&rest plist)
               (lambda (weights)
                 (loop for (part factor) on plist by #'cddr
                       for x = (gethash (format nil "model.~A.weight" part) weights)
                       do (tn:mul x factor :into x))))
             (add-negated-head (weights)
               (setf (gethash "lm_head.weight" weights)
                     (tn:neg (gethash "model.embed_tokens.weight" weights))))
             (distance (a b)
               (tn:item (tn:max (tn:abs (tn:sub a b))))))
      (let ((plain (logits #'identity))
            (context (smollm2:make-context (model #'identity) 8)))
        (is (> 1e-2 (distance plain (third (loop for id from 1 to 3
                                                 collect (smollm2:feed context (list id)))))))
        (is (= 1 (tn:graph-count (smollm2::context-step context))))
        (is (> 1e-4 (distance (tn:neg plain) (logits #'add-negated-head))))
        ;; The logits are near 6, and the plain cache rounds by 2^-11.
        (is (> 0.05 (distance plain (logits (scaling "layers.0.self_attn.k_proj" (expt 2 20)
                                                     "layers.0.self_attn.q_proj" (expt 2 -20)))))))
      (refuses error "down_proj" (model (scaling "layers.0.mlp.down_proj" *infinity*)))
      (refuses error "position 1" (smollm2:generate (model (scaling "norm" 3e38)) '(1 2) 1)))))
