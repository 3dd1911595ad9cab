# The entry points. The work is in scripts/, CMakeLists.txt and cargo.

# A folder with a Hugging Face model for `make demo`, in place of the one that it downloads.
MODEL =
export MODEL
# The Lisp of `make repl`: sbcl or ecl.
LISP = sbcl
# Where `make install` installs. DESTDIR goes before it, for staging.
PREFIX = /usr/local

.PHONY: build install dist plugins demo repl test test-all test-gpu survive bench lint generate abi ops-table clean help
.NOTPARALLEL:
MAKEFLAGS += --no-print-directory

build: ## the library in target/release/, and the programs in build/bin/
	@scripts/setup.sh build
	@scripts/build.sh

install: export TENON_PREFIX = $(PREFIX)
install: build ## install under PREFIX, which is /usr/local unless you name another
	@scripts/install.sh

dist: build ## a tarball in build/dist/, and on Debian and its kin a .deb
	@scripts/setup.sh deb
	@umask 022 && cpack --config build/CPackConfig.cmake

plugins: ## the llama.cpp and MLX plugins in build/ (GGML_SOURCE=folder, MLX_ROOT=folder; PARTS=ggml picks one)
	@scripts/plugins.sh $(PARTS)

demo: build ## run the examples, then a language model (MODEL=folder names your own)
	@scripts/demo.sh

repl: build ## a Lisp with tenon loaded (LISP=ecl for ECL)
	@bindings/lisp/scripts/install.sh $(LISP)
	@bindings/lisp/scripts/lisp.sh $(LISP)

test: ## the CPU and every host, in minutes (PARTS=rust or PARTS=hosts picks one)
	@scripts/test.sh $(or $(PARTS),quick)

test-all: ## those and all the rest that need no GPU (PARTS=rest, or "doubles emulated long gpu mlx")
	@scripts/test.sh $(or $(PARTS),all)

test-gpu: ## the tests that need a real GPU (PARTS="cases model" picks some)
	@tests/gpu/pack.sh
	@build/gpu-tests/run.py $(PARTS)

survive: ## the fuzzer, sanitizers and Miri, 45 minutes (PARTS="fuzz miri" picks some)
	@tests/survive/run.sh $(PARTS)

bench: build ## time Tenon beside its peers into docs/performance.md, and the Lisp beside C
	@benches/all.sh
	@benches/ggml/run.sh
	@benches/lisp/run.sh
	@benches/mlx/run.sh
	@benches/auto/run.sh
	@benches/graphs/run.sh

lint: ## formatters and linters (PARTS="rust c" picks some)
	@scripts/lint.sh $(PARTS)

generate: ## write the header, the bindings' generated parts and the list of ops again
	cargo run -q -p tenon-generator

ops-table: ## regenerate the table in docs/ops.md (x86-64 Linux; it installs MLX)
	@tests/docs/ops-table.sh

abi: ## record additions to the API in tests/abi/baseline.txt
	@scripts/setup.sh venv
	@bindings/lisp/scripts/install.sh sbcl
	@python3 -B tests/abi/baseline.py add

clean: ## remove what was built; downloads stay in the cache
	rm -rf build target

help: ## this list
	@sed -n 's/^\([a-z-]*\):.*## /make \1: /p' Makefile
