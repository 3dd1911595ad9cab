;;;; The Llama architecture, as SmolLM2 uses it.

(in-package #:tenon-examples.smollm2)

(defstruct layer attention-norm query-key-value output mlp-norm gate-up down cache-dtype)

(defstruct model
  embedding head layers final-norm heads kv-heads head-size epsilon rope-base longest-text
  end-tokens)

(defun finite-p (x)
  (plusp (tn:item (tn:all (tn:eq (tn:mul x 0) 0)))))

(defun choose-cache-dtype (layer query-rows)
  ":FLOAT16 if that has the range for the layer's keys and values, whatever the text. A normalised
input is at most sqrt(width) long, so a key is at most that many times its deviation on random
inputs. The peak of 16 is all but surely over a quarter of that, and RoPE may add sqrt(2)."
  (tn:with-scope
    (let* ((weights (layer-query-key-value layer))
           (width (tn:axis-size weights 1))
           (inputs (tn:mul (tn:normal (list 16 width) :seed 1 :backend (tn:backend-of weights))
                           (layer-attention-norm layer)))
           (peaks (tn:slice (tn:max (tn:abs (tn:linear inputs weights)) :axis 0) :start query-rows))
           (fits (tn:and (tn:ge peaks (expt 2d0 -14)) (tn:le peaks (/ 65504 4 (sqrt (* 2 width)))))))
      (if (and (not (eq (tn:dtype weights) :float32)) (plusp (tn:item (tn:all fits))))
          :float16
          :float32))))

(defun read-layer (index vector matrix)
  "VECTOR and MATRIX are functions that load weights by name."
  (flet ((names (&rest parts)
           (loop for part in parts collect (format nil "model.layers.~D.~A.weight" index part))))
    ;; Matrices that multiply the same input are stacked, to make one product of them.
    (make-layer :attention-norm (apply vector (names "input_layernorm"))
                :query-key-value (apply matrix (names "self_attn.q_proj" "self_attn.k_proj"
                                                      "self_attn.v_proj"))
                :output (apply matrix (names "self_attn.o_proj"))
                :mlp-norm (apply vector (names "post_attention_layernorm"))
                :gate-up (apply matrix (names "mlp.gate_proj" "mlp.up_proj"))
                :down (apply matrix (names "mlp.down_proj")))))

(defun read-config (folder)
  (let ((config (read-json (model-file folder "config.json"))))
    (unless (and (equal (field config "model_type") "llama")
                 (equal (gethash "hidden_act" config "silu") "silu")
                 (notany (a:rcurry #'gethash config)
                         '("rope_scaling" "rope_parameters" "rope_interleaved" "partial_rotary_factor"
                           "attention_bias" "mlp_bias")))
      (error "The model in ~A is not built like SmolLM2." folder))
    config))

(defun read-end-tokens (folder config)
  (let ((path (probe-file (merge-pathnames "generation_config.json"
                                           (model-file folder "config.json")))))
    (a:ensure-list (or (and path (gethash "eos_token_id" (read-json path)))
                       (field config "eos_token_id")))))

(defun load-weights (file names dtype)
  "Takes NAMES out of the hash table FILE, and stacks them."
  (tn:with-scope
    (let* ((parts (loop for name in names
                        collect (or (gethash name file) (error "The weights lack ~A." name))
                        do (remhash name file)))
           (weights (tn:pack (tn:cast (tn:concat parts) dtype)))
           (zeros (tn:zeros (tn:axis-size weights -1) :backend (tn:backend-of weights))))
      ;; Zero times a NaN or an infinity is NaN.
      (unless (finite-p (if (= (tn:rank weights) 1) weights (tn:linear zeros weights)))
        (error "~{~A~^ or ~} is not finite as ~S." names dtype))
      ;; WITH-SCOPE does not look inside structures, so what goes in one is kept.
      (tn:keep weights))))

(defun load-model (folder &key (dtype :float32) (backend tn:*backend*))
  "Reads the model in FOLDER, holding its matrices as DTYPE, such as :BFLOAT16 or :Q8-0."
  (tn:with-scope
    (let* ((config (read-config folder))
           (file (tn:load-tensors (model-file folder "model.safetensors") :backend backend))
           (heads (field config "num_attention_heads"))
           (head-size (or (gethash "head_dim" config) (/ (field config "hidden_size") heads))))
      (flet ((loader (dtype)
               (lambda (&rest names) (load-weights file names dtype))))
        ;; The head scores the next token, which four bits would do badly.
        (let* ((table (loader (if (eq dtype :q4-0) :q8-0 dtype)))
               (embedding (funcall table "model.embed_tokens.weight"))
               ;; A stored head is used whatever the config says, since tuning often unties it.
               (head (if (or (gethash "lm_head.weight" file)
                             (not (gethash "tie_word_embeddings" config)))
                         (funcall table "lm_head.weight")
                         embedding))
               (final-norm (funcall (loader :float32) "model.norm.weight"))
               (layers (loop for index below (field config "num_hidden_layers")
                             collect (read-layer index (loader :float32) (loader dtype)))))
          (a:when-let ((name (find-if-not (a:curry #'search ".rotary_emb.")
                                          (a:hash-table-keys file))))
            (error "The weights hold ~A, for which config.json has no place." name))
          (dolist (layer layers)
            (setf (layer-cache-dtype layer) (choose-cache-dtype layer (* heads head-size))))
          (make-model :embedding embedding :head head :layers layers :final-norm final-norm
                      :heads heads :kv-heads (field config "num_key_value_heads")
                      :head-size head-size
                      :epsilon (field config "rms_norm_eps")
                      :rope-base (field config "rope_theta")
                      :longest-text (field config "max_position_embeddings")
                      :end-tokens (read-end-tokens folder config)))))))

(defstruct (context (:constructor new-context (model capacity caches)))
  "One text in progress. A layer's cache is (heads capacity head-size): the keys, then the values.
STEP takes one token at any position, as one graph."
  model capacity caches step (length 0))

(defun make-context (model capacity)
  "Room for a text of CAPACITY tokens. It belongs to the current scope, but its step holds the caches
too, until it is collected or given to TN:FORGET-GRAPHS."
  (when (> capacity (model-longest-text model))
    (error "The text would have ~D tokens, and the model takes ~D."
           capacity (model-longest-text model)))
  (let* ((caches (loop for layer in (model-layers model)
                       collect (tn:zeros (list (* 2 (model-kv-heads model)) capacity
                                               (model-head-size model))
                                         :dtype (layer-cache-dtype layer)
                                         :backend (tn:backend-of (model-embedding model)))))
         (context (new-context model capacity caches)))
    (setf (context-step context) (tn:jit (a:curry 'decode-one context)))
    context))

(defun attend (model layer cache x start)
  "X is the tokens from START on. Adds them to CACHE, and has them attend to all that it holds. In a
graph there is one token, and START is a tensor, since a number would be the same in every run."
  (let* ((queries (model-heads model))
         (keys (model-kv-heads model))
         (count (tn:axis-size x 0))
         (end (and (integerp start) (+ start count)))
         ;; (heads count head-size): the heads of the queries, then the keys, then the values.
         (heads (tn:transpose (tn:reshape (tn:linear x (layer-query-key-value layer))
                                          (list count -1 (model-head-size model)))
                              '(1 0 2)))
         (rotated (tn:slice heads :stop (+ queries keys))))
    (tn:rope rotated :offset (if end start 0) :positions (unless end start)
                     :base (model-rope-base model) :into rotated)
    (if end
        (tn:assign (tn:slice heads :start queries) (tn:slice cache :axis 1 :start start :stop end))
        (tn:scatter cache start (tn:slice heads :start queries) :axis 1 :into cache))
    (let* ((seen (tn:slice cache :axis 1 :stop end))
           (mixed (tn:attention (tn:slice heads :stop queries)
                                (tn:slice seen :stop keys) (tn:slice seen :start keys)
                                :causal t :filled (unless end (tn:add start 1)))))
      (tn:linear (tn:reshape (tn:transpose mixed '(1 0 2)) (list count -1)) (layer-output layer)))))

(defun mlp (layer x)
  (let* ((both (tn:linear x (layer-gate-up layer)))
         (half (/ (aref (tn:shape both) 1) 2)))
    (tn:linear (tn:swiglu (tn:slice both :axis 1 :stop half) (tn:slice both :axis 1 :start half))
               (layer-down layer))))

(defun normalise (model x weight)
  (tn:rms-norm x :weight weight :epsilon (model-epsilon model)))

(defun run-layers (context ids start)
  "Puts the tensor IDS in the text at START, and returns the last token's final state."
  (let* ((model (context-model context))
         (x (tn:cast (tn:take (model-embedding model) ids) :float32)))
    (loop for layer in (model-layers model)
          for cache in (context-caches context)
          do (tn:with-scope
               (tn:add x (attend model layer cache (normalise model x (layer-attention-norm layer))
                                 start)
                       :into x)
               (tn:add x (mlp layer (normalise model x (layer-mlp-norm layer))) :into x)))
    (tn:view x -1)))

(defun logits-after (model state)
  (tn:linear (normalise model state (model-final-norm model)) (model-head model)))

(defun decode-one (context id position)
  (logits-after (context-model context) (run-layers context id position)))

(defconstant +chunk+ 256
  "A long prompt goes through this many tokens at a time, which bounds the activations' memory.")

(defun feed (context tokens)
  "Appends TOKENS, a list of ids, to the text. Returns the logits of the token that comes next."
  (let* ((model (context-model context))
         (backend (tn:backend-of (model-embedding model)))
         (before (context-length context))
         (room (- (context-capacity context) before)))
    (unless (<= 1 (length tokens) room)
      (error "There are ~D tokens; this context takes from 1 to ~D." (length tokens) room))
    (flet ((integers (list)
             (tn:tensor (coerce list '(vector (signed-byte 32))) :backend backend)))
      (prog1 (tn:with-scope
               (if (rest tokens)
                   (loop with ids = (integers tokens)
                         for start below (length tokens) by +chunk+
                         for state = (tn:with-scope
                                       (run-layers context
                                                   (tn:slice ids :start start :stop (+ start +chunk+))
                                                   (+ before start)))
                         finally (return (logits-after model state)))
                   (funcall (context-step context) (integers tokens) (integers (list before)))))
        (incf (context-length context) (length tokens))))))
