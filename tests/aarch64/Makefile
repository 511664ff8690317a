# Needs Debian's g++-aarch64-linux-gnu. The flags that affect code are those of setup.py.
ROOT := ../..
OUT := $(ROOT)/build/aarch64
CROSS := aarch64-linux-gnu-g++
FLAGS := -std=c++17 -O3 -ffp-contract=off -fopenmp -Wall -Wextra -Werror -I$(ROOT)/csrc/cpu

SOURCES := driver.cpp $(filter-out module.cpp,$(notdir $(wildcard $(ROOT)/csrc/cpu/*.cpp)))
VPATH := $(ROOT)/csrc/cpu

$(OUT)/driver: $(SOURCES:%.cpp=$(OUT)/%.o)
	$(CROSS) $(FLAGS) $^ -o $@

$(OUT)/%.o: %.cpp $(wildcard $(ROOT)/csrc/cpu/*.h)
	@mkdir -p $(OUT)
	$(CROSS) $(FLAGS) -c $< -o $@
