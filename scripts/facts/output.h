// Line-per-record JSON, and the run encoding that keeps long register lists short.
#pragma once

#include "llvm/Support/JSON.h"
#include "llvm/Support/raw_ostream.h"
#include <map>

class Records {
  std::error_code error;
  llvm::raw_fd_ostream stream;

public:
  Records(const std::string &folder, const char *name) : stream(folder + "/" + name + ".jsonl", error) {
    if (error)
      llvm::report_fatal_error(llvm::StringRef(folder + ": " + error.message()));
  }
  void write(const llvm::json::Value &record) { stream << record << "\n"; }
};

// Writes each distinct record once, and names it by its line.
class SharedRecords {
  Records records;
  std::map<std::string, int64_t> lines;

public:
  SharedRecords(const std::string &folder, const char *name) : records(folder, name) {}
  int64_t lineOf(const llvm::json::Value &record) {
    auto [entry, isNew] = lines.emplace(llvm::formatv("{0}", record).str(), lines.size());
    if (isNew)
      records.write(record);
    return entry->second;
  }
};

// Each item is a number, or [first, count, step] for an arithmetic run of three or more.
inline llvm::json::Array runs(const std::vector<int64_t> &numbers) {
  llvm::json::Array items;
  for (size_t start = 0; start < numbers.size();) {
    size_t end = start + 1;
    int64_t step = end < numbers.size() ? numbers[end] - numbers[start] : 0;
    while (end < numbers.size() && numbers[end] - numbers[end - 1] == step)
      ++end;
    if (end - start >= 3) {
      items.push_back(llvm::json::Array{numbers[start], int64_t(end - start), step});
      start = end;
    } else {
      items.push_back(numbers[start++]);
    }
  }
  return items;
}

template <typename Range> llvm::json::Array runsOf(const Range &range) {
  std::vector<int64_t> numbers;
  for (auto number : range)
    numbers.push_back(number);
  return runs(numbers);
}
