#include <hearth/hearth.hpp>
#include <iostream>

int main() {
  hearth::Runtime runtime;  // one pinned worker for each hardware thread
  const int total = runtime.run([] {
    hearth::Channel<int> squares{0};
    hearth::Scope scope;  // its fibers end before it does
    for (int i = 1; i <= 10; ++i) scope.spawn([&squares, i] { squares.send(i * i); });
    int sum = 0;
    for (int i = 1; i <= 10; ++i) sum += squares.recv().value();
    return sum;
  });
  std::cout << total << '\n';  // 385
}
