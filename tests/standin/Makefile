# Builds the stand-in for CANN's shared libraries: make -C tests/standin PYTHON=/path/to/python
ROOT := $(abspath ../..)
PYTHON ?= $(ROOT)/.venv/bin/python
BUILD := $(ROOT)/build/standin
LIB := $(BUILD)/cann/lib64

# Found without importing torch, which takes seconds. A relative PYTHON starts at the repository.
TORCH := $(shell cd $(ROOT) && $(PYTHON) -c \
  'import importlib.util as u; print(u.find_spec("torch").submodule_search_locations[0])')
ifeq ($(TORCH),)
  $(error $(PYTHON) has no torch; set PYTHON to an interpreter that does)
endif

MAKEFLAGS += --jobs=2
COMPILE = $(CXX) -std=c++20 -O1 -fPIC -Wall -Wextra -Werror -MMD -MP -DAT_PER_OPERATOR_HEADERS \
  -I$(BUILD)/objects -Isrc -isystem $(TORCH)/include
# -Bsymbolic keeps each op library on its own copy of the code that they have in common.
LINK = $(CXX) -shared -s -o $@ -Wl,-soname,$(@F),-Bsymbolic,-z,defs,--no-as-needed -L$(LIB)

objects = $(patsubst src/%.cpp,$(BUILD)/objects/%.o,$(1))
ops = $(patsubst %,$(BUILD)/objects/ops/%.o,$(1))
RUNTIME := $(call objects,$(wildcard src/runtime/*.cpp))
NNOPBASE := $(call objects,$(wildcard src/nnopbase/*.cpp))
COMMON := $(call ops,aten checks)
MAIN_MATH := $(call ops,argmin_div data_movement)
HELPER_MATH := $(call ops,elementwise structural)
NN := $(call ops,nn norm float8)
WITH_ATEN := $(call ops,aten nn norm) $(MAIN_MATH) $(HELPER_MATH)
WITHOUT_ATEN := $(RUNTIME) $(NNOPBASE) $(call ops,checks float8)

VENDOR_LIBRARY := $(BUILD)/vendor/op_api/lib/libcust_opapi.so
OP_LIBRARIES := $(LIB)/libopapi_math.so $(LIB)/libopapi_nn.so $(LIB)/libopapi.so $(VENDOR_LIBRARY)
# torch_npu links these, and reaches the runtime through some of them.
EMPTY_LIBRARIES := $(patsubst %,$(LIB)/lib%.so,acl_op_compiler acl_tdt_channel ge_runner graph hccl)
# torch_npu checks that an installation has these folders.
FOLDERS := $(patsubst %,$(BUILD)/cann/%,compiler opp runtime)

.PHONY: all clean
.DELETE_ON_ERROR:
all: $(OP_LIBRARIES) $(EMPTY_LIBRARIES) $(FOLDERS)

clean:
	rm -rf $(BUILD)

# Parsing headers would be most of the build. GCC finds each .gch before its source, through -I.
$(WITH_ATEN): $(BUILD)/objects/precompiled/aten.h.gch
$(WITHOUT_ATEN): $(BUILD)/objects/precompiled/standard.h.gch

$(BUILD)/objects/%.h.gch: src/%.h Makefile $(TORCH)/version.py
	@mkdir -p $(@D)
	$(COMPILE) -x c++-header $< -o $@

$(BUILD)/objects/%.o: src/%.cpp
	@mkdir -p $(@D)
	$(COMPILE) -include precompiled/$(basename $(notdir $(filter %.gch,$^))) -c $< -o $@

$(LIB)/libascendcl.so: $(RUNTIME)
	@mkdir -p $(@D)
	$(LINK) $^

$(LIB)/libnnopbase.so: $(NNOPBASE) | $(LIB)/libascendcl.so
	$(LINK) $^ -lascendcl -ldl

$(EMPTY_LIBRARIES): | $(LIB)/libascendcl.so
	$(LINK) -lascendcl

$(LIB)/libopapi_math.so: $(HELPER_MATH) $(MAIN_MATH)
$(LIB)/libopapi_nn.so: $(NN)
$(LIB)/libopapi.so: $(HELPER_MATH) $(MAIN_MATH) $(NN)
$(VENDOR_LIBRARY): $(MAIN_MATH) $(NN)
$(OP_LIBRARIES): $(COMMON) | $(LIB)/libnnopbase.so
	@mkdir -p $(@D)
	$(LINK) $^ -lnnopbase -lascendcl -L$(TORCH)/lib -Wl,-rpath,$(TORCH)/lib -ltorch_cpu -lc10

$(FOLDERS):
	mkdir -p $@

-include $(wildcard $(BUILD)/objects/*/*.d)
