# Builds the harness. run.sh calls this from the repository's root, with PEERS and LIBRARY set.

out := build/bench
sources := $(wildcard benches/harness/*.cpp benches/contenders/*.cpp)
objects := $(sources:benches/%.cpp=$(out)/%.o)

includes := -Ibenches -Iinclude -Ibindings/cpp/include \
            -isystem $(PEERS)/conda/include -isystem $(PEERS)/llama.cpp/include
flags := -std=c++17 -O2 -Wall -Wextra $(includes)
# Not RUNPATH: ggml too must find conda's OpenMP runtime, or there would be two pools.
search := -Wl,--disable-new-dtags \
          $(foreach peer,conda llama.cpp,-L$(PEERS)/$(peer)/lib -Wl,-rpath,$(PEERS)/$(peer)/lib)

$(out)/tenon-bench: $(objects)
	$(CXX) -o $@ $^ $(LIBRARY) $(search) -lopenblas -ldnnl -lggml-cpu -lggml-base \
	    -ltorch_cpu -lc10 -lomp

$(out)/llama-%: $(out)/model/llama_%.o
	$(CXX) -o $@ $^ -L$(PEERS)/llama.cpp/lib -Wl,-rpath,$(PEERS)/llama.cpp/lib -lllama -lggml

$(out)/ggml-graphs: $(wildcard tests/ggml/*pp) $(PEERS)/llama.cpp/holds
	@mkdir -p $(@D)
	$(CXX) -std=c++17 -O1 -Iinclude $(addprefix -isystem $(LLAMA_SOURCE)/ggml/,include src) -o $@ \
	    $(filter %.cpp,$^) $(LIBRARY) -L$(PEERS)/llama.cpp/lib -Wl,-rpath,$(PEERS)/llama.cpp/lib \
	    -lggml-cpu -lggml-base -ldl

$(out)/tenon-score: $(out)/model/tenon_score.o build/tools/generate/libgenerate.a
	$(CXX) -o $@ $^ $(LIBRARY)

.SECONDARY:
$(out)/model/tenon_score.o: flags += -Itools
$(out)/harness/limits.o: flags += -march=native -ffp-contract=fast -fopenmp

$(out)/scaling: $(out)/threads/scaling.o
	$(CXX) -o $@ $^ $(LIBRARY) -pthread

$(out)/%.o: benches/%.cpp benches/Makefile $(PEERS)/conda/holds $(PEERS)/llama.cpp/holds
	@echo "Compiling $<"
	@mkdir -p $(@D)
	$(CXX) $(flags) -MMD -MP -c -o $@ $<

-include $(wildcard $(out)/*/*.d)
