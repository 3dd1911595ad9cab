;;;; TENON holds only the exported names, and uses no package, since many of them (MAX, EXP, NOT)
;;;; are also Common Lisp's. The code is in TENON.INTERNAL, where a bare MAX is always CL:MAX.

(defpackage #:tenon
  (:use)
  (:documentation "Tensors from libtenon. Refer to it by a prefix or a local nickname, not by :USE.")
  (:import-from #:cl-tensor-protocol #:backend-of #:dtype #:shape #:rank #:size #:to-array)
  (:export
   ;; The library
   #:load-library #:library-version #:thread-count
   ;; Backends
   #:backend #:*backend* #:best-backend #:backend-available-p #:list-backends
   #:list-ops #:list-capabilities #:supports-p #:synchronize
   ;; The :AUTO backend
   #:strategy #:device-limit #:calibrate #:rates #:estimate #:resident-p
   #:with-profiling #:restart-log #:decisions #:totals #:save-trace
   ;; Graphs
   #:jit #:recording-p #:graph-summary #:graph-picture #:graph-count #:forget-graphs
   ;; Memory
   #:with-scope #:keep #:free #:live-p #:collect-garbage #:memory-stats #:memory-limit #:trim-memory
   ;; To and from Lisp, and files
   #:tensor #:to-array #:item #:with-borrowed #:from-bytes #:to-bytes
   #:tensor-names #:list-tensors #:file-metadata #:load-tensor #:load-tensors #:save-tensors
   #:to-dlpack #:from-dlpack #:delete-dlpack #:dlpack-device
   ;; Properties
   #:backend-of #:dtype #:shape #:rank #:size #:axis-size #:strides #:byte-size #:contiguous-p
   #:read-only-p #:declare-constant #:pack #:packed-p #:list-dtypes #:promote-dtypes #:block-size
   ;; Constructors
   #:zeros #:ones
   ;; Views and copies
   #:ref #:view #:slice #:select #:reshape #:squeeze #:unsqueeze #:transpose #:diagonal #:broadcast
   #:reinterpret #:to #:assign #:stack
   ;; Conditions
   #:error #:error-message #:argument-error #:handle-error #:shape-error #:dtype-error
   #:backend-error #:index-error #:unsupported-error #:unavailable-error #:library-error
   #:memory-error #:device-error #:io-error #:format-error #:internal-error)
  #.(cons :export (uiop:read-file-form
                   (uiop:subpathname (uiop:current-lisp-file-pathname) "generated/op-names.lisp"))))

(defpackage #:tenon.internal
  (:use #:cl)
  (:documentation "The code behind TENON. It exports nothing, and any release may change it.")
  (:local-nicknames (#:a #:alexandria) (#:mop #+sbcl #:sb-mop #-sbcl #:clos)))
