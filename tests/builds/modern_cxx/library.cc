// The side of a shared library: it prints before main, and throws what the program must catch.
#include <filesystem>
#include <iostream>
#include <memory>

static const bool greeted = bool(std::cout << "before main\n");

void size_of(const std::filesystem::path& path) { (void)std::filesystem::file_size(path); }

std::exception_ptr failure() { return std::make_exception_ptr(std::logic_error("carried")); }

void replace(std::shared_ptr<int>* shared) { std::atomic_store(shared, std::make_shared<int>(7)); }

void print(int number) { std::cout << number << '\n'; }
