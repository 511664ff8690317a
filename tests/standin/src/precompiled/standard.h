// The standard headers that take longest to parse. The Makefile compiles them once.
#include <algorithm>
#include <complex>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>
