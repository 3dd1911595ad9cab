;;;; SmolLM2's byte-level BPE: cut the text into words, then merge each word's bytes into tokens.

(in-package #:tenon-examples.smollm2)

(defstruct tokenizer
  (ids nil :type hash-table)            ; spelling -> id
  (spellings nil :type hash-table)      ; id -> spelling
  (ranks nil :type hash-table)          ; "left right" -> how early that pair merges
  (specials '() :type list))            ; such as "<|im_end|>", which are never cut

(defparameter *letters*
  (let ((spare 255))
    (map 'string (lambda (byte)
                   (code-char (if (or (<= 33 byte 126) (and (>= byte 161) (/= byte 173)))
                                  byte
                                  (incf spare))))
         (a:iota 256)))
  "The visible character that spells each byte in the vocabulary.")

(defun load-tokenizer (folder)
  "Reads tokenizer.json in FOLDER."
  (let ((json (read-json (model-file folder "tokenizer.json")))
        (spellings (make-hash-table))
        (ranks (make-hash-table :test 'equal)))
    (unless (equal (mapcar (a:rcurry #'field "type") (field json "pre_tokenizer" "pretokenizers"))
                   '("Digits" "ByteLevel"))
      (error "The tokenizer in ~A cuts words in another way than SmolLM2's." folder))
    (maphash (lambda (spelling id) (setf (gethash id spellings) spelling))
             (field json "model" "vocab"))
    (loop for merge in (field json "model" "merges")
          for rank from 0
          do (setf (gethash (if (listp merge) (format nil "~{~A~^ ~}" merge) merge) ranks) rank))
    (make-tokenizer :ids (field json "model" "vocab") :spellings spellings :ranks ranks
                    :specials (mapcar (a:rcurry #'field "content") (field json "added_tokens")))))

(defun prefix-at (prefixes text start)
  (find-if (lambda (prefix)
             (string= prefix text :start2 start :end2 (min (length text) (+ start (length prefix)))))
           prefixes))

(defun word-end (text start)
  "Where the word at START ends. A word is a digit, an English contraction, or a run of one kind of
character. A run of letters or of punctuation takes one space before it."
  (flet ((kind-at (index)
           (and (< index (length text)) (kind (char text index))))
         (run-end (kind from)
           (or (position kind text :start from :key #'kind :test-not #'eq) (length text))))
    (let ((contraction (prefix-at '("'s" "'t" "'re" "'ve" "'m" "'ll" "'d") text start))
          (body (if (char= (char text start) #\Space) (1+ start) start)))
      (cond (contraction (+ start (length contraction)))
            ((eq (kind-at start) :digit) (1+ start))
            ((member (kind-at body) '(:letter :other)) (run-end (kind-at body) body))
            (t (let ((end (run-end :space start)))
                 (if (member (kind-at end) '(:letter :other)) (max (1+ start) (1- end)) end)))))))

(defun encode-word (tokenizer word)
  (let ((parts (loop for byte across (babel:string-to-octets word :encoding :utf-8)
                     for part = (string (char *letters* byte))
                     unless (gethash part (tokenizer-ids tokenizer))
                       do (error "The text holds the byte ~D, which the vocabulary lacks." byte)
                     collect part)))
    (loop (let ((best nil) (best-rank nil))
            (loop for pair on parts
                  for rank = (and (rest pair)
                                  (gethash (concatenate 'string (first pair) " " (second pair))
                                           (tokenizer-ranks tokenizer)))
                  when (and rank (or (null best) (< rank best-rank)))
                    do (setf best pair best-rank rank))
            (unless best
              (return (mapcar (a:rcurry #'gethash (tokenizer-ids tokenizer)) parts)))
            (setf (first best) (concatenate 'string (first best) (second best))
                  (rest best) (cddr best))))))

(defun encode-plain (tokenizer text)
  (loop with start = 0
        while (< start (length text))
        nconc (encode-word tokenizer (subseq text start (setf start (word-end text start))))))

(defun encode (tokenizer text)
  "The list of the token ids of TEXT."
  (loop with start = 0
        for index from 0 to (length text)
        for special = (and (>= index start) (prefix-at (tokenizer-specials tokenizer) text index))
        when (or special (= index (length text)))
          nconc (encode-plain tokenizer (subseq text start index))
        when special
          collect (gethash special (tokenizer-ids tokenizer))
          and do (setf start (+ index (length special)))))

(defun decode (tokenizer ids)
  "The text of a list of token ids. Bytes that are not whole characters become U+FFFD."
  (let ((spelling (format nil "~{~A~}"
                          (mapcar (a:rcurry #'gethash (tokenizer-spellings tokenizer) "") ids))))
    (babel:octets-to-string (map '(vector (unsigned-byte 8)) (a:rcurry #'position *letters*) spelling)
                            :encoding :utf-8 :errorp nil)))
