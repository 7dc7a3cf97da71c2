// Uses what is newer than gcc 7's libstdc++, and the state that this must share with the old parts.
#include <unistd.h>

#include <charconv>
#include <chrono>
#include <condition_variable>
#include <filesystem>
#include <fstream>
#include <future>
#include <iomanip>
#include <iostream>
#include <locale>
#include <memory>
#include <memory_resource>
#include <sstream>
#include <thread>
#include <vector>
#if __has_include(<format>)
#include <format>
#endif

void size_of(const std::filesystem::path& path);
std::exception_ptr failure();
void replace(std::shared_ptr<int>* shared);
void print(int number);

struct Comma : std::numpunct<char> {
  char do_decimal_point() const override { return ','; }
};

static void exceptions() {
  try {
    size_of(std::filesystem::path("/no") / "such");
  } catch (const std::filesystem::filesystem_error& error) {
    std::cout << error.path1() << '\n';
  }
  try {
    std::rethrow_exception(failure());
  } catch (const std::logic_error& error) {
    std::cout << error.what() << '\n';
  }
  try {
    std::ifstream absent;
    absent.exceptions(std::ios::failbit);
    absent.open("/no/such");
  } catch (const std::ios::failure&) {
    std::cout << "not opened\n";
  }
}

static void threads() {
  std::mutex mutex;
  std::condition_variable changed;
  std::shared_ptr<int> shared;
  std::unique_lock lock(mutex);
  std::jthread other([&] {
    std::unique_lock own(mutex);
    replace(&shared);
    std::notify_all_at_thread_exit(changed, std::move(own));
  });
  changed.wait(lock, [&] { return shared != nullptr; });
  auto later = std::async(std::launch::async, [&] { return *std::atomic_load(&shared); });
  later.wait_for(std::chrono::seconds(60));
  std::cout << later.get() << '\n';
}

static void text() {
  char digits[32];
  double number = 0;
  std::from_chars(digits, std::to_chars(digits, digits + 32, 0.25).ptr, number);
#if __has_include(<format>)
  std::cout << std::format("{:>6}\n", number);
#else
  std::cout << std::setw(6) << number << '\n';
#endif
  std::locale::global(std::locale(std::locale(), new Comma));
  std::ostringstream stream;
  stream << number;
  std::cout << stream.view() << std::use_facet<std::numpunct<char>>(std::locale()).decimal_point();
  std::tm time{};
  std::istringstream("2024-03") >> std::get_time(&time, "%Y-%m");
  std::pmr::monotonic_buffer_resource pool;
  std::pmr::vector<int> months({time.tm_mon}, &pool);
  std::cout << ' ' << months[0] << '\n' << std::hex;
  print(255);
}

int main() {
  exceptions();
  threads();
  text();
  std::set_terminate([] {
    std::cout << "our handler" << std::endl;
    _exit(0);
  });
  std::rethrow_exception(failure());
}
