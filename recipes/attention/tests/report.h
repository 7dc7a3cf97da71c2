// Runs test cases, prints each, and writes them to report.xml as JUnit.
#pragma once

#include <cstdio>
#include <fstream>
#include <stdexcept>
#include <string>
#include <utility>

inline void expect(bool holds, const std::string& complaint) {
  if (!holds) throw std::runtime_error(complaint);
}

class Report {
 public:
  // After a crash, an earlier run's report must not pass for this one's.
  explicit Report(std::string suite) : suite_(std::move(suite)) { std::remove(kFile); }

  // A case fails by throwing.
  template <typename Case>
  void run(const std::string& name, Case body) {
    ++cases_;
    xml_ += "  <testcase classname=\"" + escaped(suite_) + "\" name=\"" + escaped(name) + "\">";
    try {
      body();
      std::printf("ok    %s\n", name.c_str());
    } catch (const std::exception& error) {
      ++failures_;
      xml_ += "<failure message=\"" + escaped(error.what()) + "\"/>";
      std::printf("FAIL  %s: %s\n", name.c_str(), error.what());
    }
    xml_ += "</testcase>\n";
    std::fflush(stdout);
  }

  // Returns the program's exit status.
  int finish() const {
    std::ofstream file(kFile);
    file << "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
         << "<testsuite name=\"" << escaped(suite_) << "\" tests=\"" << cases_ << "\" failures=\""
         << failures_ << "\">\n"
         << xml_ << "</testsuite>\n";
    file.close();
    if (!file) std::perror(kFile);
    std::printf("%d passed, %d failed\n", cases_ - failures_, failures_);
    return file && cases_ > 0 && failures_ == 0 ? 0 : 1;
  }

 private:
  static constexpr const char* kFile = "report.xml";

  static std::string escaped(const std::string& text) {
    std::string safe;
    for (const char c : text) {
      const bool special = c == '&' || c == '<' || c == '>' || c == '"';
      safe += special ? "&#" + std::to_string(c) + ";" : std::string(1, c);
    }
    return safe;
  }

  std::string suite_, xml_;
  int cases_ = 0, failures_ = 0;
};
