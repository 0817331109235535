#include "gemcut/detail/tuning.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <new>
#include <numeric>
#include <random>
#include <sstream>
#include <thread>

#include "array.h"
#include "gemcut/detail/overrides.h"
#include "gemcut/gemcut.h"

namespace gemcut::test {
namespace {

namespace fs = std::filesystem;
using detail::Autotuning;

constexpr std::string_view kHeader = "gemcut-tuning 1\n";
constexpr std::int64_t kLength = 3000;

std::vector<std::string> warnings;

class Tuning : public OnEachDevice {
 protected:
  void SetUp() override {
    OnEachDevice::SetUp();
    folder_ = testing::TempDir() + "gemcut-XXXXXX";
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
    setenv("GEMCUT_CACHE_DIR", folder_.c_str(), 1);
    detail::set_warning_handler([](const char* message) { warnings.emplace_back(message); });
    restart(Autotuning::none);
  }

  void TearDown() override {
    fs::remove_all(folder_);
    restart(Autotuning::none);
  }

  /// As a new process would start.
  static void restart(Autotuning autotuning) {
    detail::set_autotuning(autotuning);
    detail::reset_tuner();
    warnings.clear();
  }

  [[nodiscard]] fs::path path() const { return fs::path(folder_) / "tuning.tsv"; }
  void write(const std::string& text) const { std::ofstream(path()) << text; }
  [[nodiscard]] std::string read() const {
    std::ostringstream text;
    text << std::ifstream(path()).rdbuf();
    return text.str();
  }

  static bool is_cpu() { return device().kind == Device::Kind::cpu; }
  /// A variant that the built-in choice passes over for `sort_row()`.
  static const char* unusual() { return is_cpu() ? "partition-small" : "radix-large"; }

  /// The file's line for `sort_row()`.
  static std::string line(const std::string& variant) {
    return detail::device_name(device()) + (is_cpu() ? "\t1" : "\t-") +
           "\tsort-values int32 contiguous length<=4096 rows<=1\t" + variant + "\n";
  }
  static std::string file_with(const std::string& variant) {
    return std::string(kHeader) + line(variant) + "end\n";
  }

  /// Checks the result, and returns the variant.
  static std::string sort_row(std::int64_t length = kLength,
                              const Context& context = {.threads = 1}, bool descending = false) {
    Array input(DType::int32, {length});
    Array output = input;
    Array expected = input;
    std::vector<std::uint64_t> numbers(length);
    std::iota(numbers.begin(), numbers.end(), 0);  // NOLINT(modernize-use-ranges): that is C++23.
    std::ranges::shuffle(numbers, std::mt19937_64(length));
    for (std::int64_t i = 0; i < length; ++i) {
      input.set(i, numbers[i]);
      expected.set(i, descending ? length - 1 - i : i);
    }
    sort(input.upload(device()), output.upload(device()), {.descending = descending}, context);
    EXPECT_TRUE(output.uploaded_equals(expected));
    return std::string(detail::last_variant());
  }

  static testing::AssertionResult warned_once_of(std::string_view cause) {
    if (warnings.size() == 1 && warnings[0].find(cause) != std::string::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << testing::PrintToString(warnings);
  }

  std::string folder_;
};

TEST_P(Tuning, NothingIsWrittenOrSaidUnasked) {
  EXPECT_NE(sort_row(), unusual());
  EXPECT_TRUE(fs::is_empty(folder_));
  EXPECT_TRUE(warnings.empty());
}

TEST_P(Tuning, AStoredChoiceServesItsClassDeviceAndThreadCountOnly) {
  write(file_with(unusual()));
  EXPECT_EQ(sort_row(2049), unusual());
  EXPECT_EQ(sort_row(4096), unusual());
  EXPECT_NE(sort_row(2048), unusual());
  EXPECT_NE(sort_row(4097), unusual());
  EXPECT_EQ(sort_row(kLength, {.threads = 3}) == unusual(), !is_cpu());

  write(std::string(kHeader) + "another " + line(unusual()) + "end\n");
  restart(Autotuning::none);
  EXPECT_NE(sort_row(), unusual());
  EXPECT_TRUE(warnings.empty());
}

TEST_P(Tuning, AChoiceThatDoesNotSupportTheCallIsPassedOver) {
  const std::string built_in = sort_row();
  write(file_with(is_cpu() ? "counting" : "cub"));
  restart(Autotuning::none);
  EXPECT_EQ(sort_row(kLength, {.threads = 1}, /*descending=*/true), built_in);
}

TEST_P(Tuning, AContestTakesScratchInPlaceOfMemoryThatTheCallUpdates) {
  struct Counter : Allocator {
    void* allocate(std::size_t bytes) override {
      if (is_full) throw std::bad_alloc();
      most = std::max(most, bytes);
      return (block = test::allocate(device(), bytes)).get();
    }
    void deallocate(void* /*block*/, std::size_t /*bytes*/) noexcept override {}

    bool is_full = true;
    std::size_t most = 0;
    std::shared_ptr<std::byte> block;
  } counter;
  Array matrix(DType::int32, {50, 50}, {-50, 1});
  Array expected = matrix;
  for (std::int64_t i = 0; i < matrix.size(); ++i) {
    if (i % 50 < i / 50) expected.set(i, 0);
  }
  for (const bool is_full : {true, false}) {
    restart(Autotuning::unknown_classes);
    counter.is_full = is_full;
    const View view = matrix.upload(device());
    triu(view, view, {}, {.allocator = &counter, .threads = 1});
    EXPECT_TRUE(matrix.uploaded_equals(expected));
    EXPECT_EQ(read().find("in-place") == std::string::npos, is_full);
  }
  EXPECT_GE(counter.most, 50 * 50 * 4);
}

TEST_P(Tuning, RenamedVariantsAreKnownByTheirOldNames) {
  Array input(DType::float32, {1, kLength / 2});
  Array values(DType::float32, {1, 4});
  Array indices(DType::int64, {1, 4});
  const auto run = [&](const std::string& stored) {
    write(std::string(kHeader) + detail::device_name(device()) + (is_cpu() ? "\t1" : "\t-") +
          "\ttopk float32 contiguous length<=2048 rows<=1 answers<=4\t" + stored + "\nend\n");
    restart(Autotuning::none);
    topk(input.upload(device()), 4, values.upload(device()), indices.upload(device()), {},
         {.threads = 1});
    EXPECT_TRUE(warnings.empty());
    return detail::last_variant();
  };
  EXPECT_EQ(run("sort"), "sort");
  EXPECT_EQ(run("sieve"), "threshold");
  if (!is_cpu()) run("sifting");
}

TEST_P(Tuning, AnEditorsHabitsAreAccepted) {
  std::string choice = line(unusual());
  choice.insert(choice.size() - 1, " \r");
  write("\xEF\xBB\xBFgemcut-tuning 1\r\n\r\n# Mine.\r\n" + choice + "end");
  EXPECT_EQ(sort_row(), unusual());
  EXPECT_TRUE(warnings.empty());
}

TEST_P(Tuning, AClassIsTunedOnceAndRemembered) {
  restart(Autotuning::unknown_classes);
  const std::string winner = sort_row();
  EXPECT_NE(read().find(line(winner)), std::string::npos) << read();
  fs::remove(path());
  EXPECT_EQ(sort_row(kLength + 1), winner);
  EXPECT_FALSE(fs::exists(path()));

  write(file_with(unusual()));
  restart(Autotuning::unknown_classes);
  EXPECT_EQ(sort_row(), unusual());
  EXPECT_EQ(read(), file_with(unusual()));
}

TEST_P(Tuning, AContestReplacesAStoredChoiceWithItsWinner) {
  const std::string built_in = sort_row();
  write(file_with(is_cpu() ? "wide-partition" : "coarse-partition"));  // They never compete.
  restart(Autotuning::all_classes);
  const std::string winner = sort_row();
  sort_row();
  const std::vector<detail::Contest> contests = detail::take_contests();
  ASSERT_EQ(contests.size(), 1U);
  const auto& laps = contests[0].laps;
  EXPECT_GE(laps.size(), 2U);
  EXPECT_EQ(laps[0].variant, built_in);
  EXPECT_LE(std::ranges::find(laps, winner, &detail::Contest::Lap::variant)->seconds,
            laps[0].seconds);
  EXPECT_TRUE(contests[0].is_saved);
  EXPECT_EQ(read(), file_with(winner));
}

TEST_P(Tuning, ThreadsThatTuneAtOnceLoseNothing) {
  restart(Autotuning::unknown_classes);
  constexpr int kClasses = 6;
  {
    std::vector<std::jthread> threads;
    threads.reserve(2 * kClasses);
    for (int i = 0; i < 2 * kClasses; ++i) threads.emplace_back([i] { sort_row(4 << i / 2); });
  }
  EXPECT_EQ(std::ranges::count(read(), '\n'), kClasses + 3) << read();
}

TEST_P(Tuning, AFileCutAnywhereCostsOneWarningAndIsMended) {
  const std::string built_in = sort_row(5);
  const std::string whole = file_with(unusual());
  for (std::size_t size = 0; size + 1 < whole.size(); ++size) {
    write(whole.substr(0, size));
    restart(Autotuning::none);
    EXPECT_EQ(sort_row(5), built_in);
    EXPECT_TRUE(warned_once_of("truncated")) << size;
  }
  restart(Autotuning::unknown_classes);
  sort_row(5);
  EXPECT_TRUE(warned_once_of("truncated"));
  restart(Autotuning::none);
  EXPECT_EQ(sort_row(), unusual());
  EXPECT_TRUE(warnings.empty());
}

TEST_P(Tuning, ARetiredVariantStandsForItsSuccessor) {
  const char* const retired = is_cpu() ? "staged-large" : "staged-small";
  write(std::string(kHeader) + detail::device_name(device()) + (is_cpu() ? "\t1" : "\t-") +
        "\targmax int32 contiguous length<=16 rows<=4\t" + retired + "\nend\n");
  Array input(DType::int32, {3, 15});
  Array index(DType::int64, {3, 1});
  argmax(input.upload(device()), index.upload(device()), {.threads = 1});
  EXPECT_EQ(detail::last_variant(), "staged");
  EXPECT_TRUE(warnings.empty());
}

TEST_P(Tuning, ADamagedLineOrAnUnknownVariantCostsOneWarning) {
  write(std::string(kHeader) + "no tabs\n" + line(unusual()) + "end\n");
  EXPECT_EQ(sort_row(), unusual());
  EXPECT_TRUE(warned_once_of("line 2"));

  write(file_with("bogosort"));
  restart(Autotuning::none);
  EXPECT_EQ(sort_row(), sort_row(kLength, {.threads = 1}));
  EXPECT_TRUE(warned_once_of("unknown variant, 'bogosort'"));
}

TEST_P(Tuning, AMistypedKeyCostsOneWarning) {
  for (const auto& [right, wrong] : std::vector<std::pair<std::string, std::string>>{
           {"sort-values", "srot-values"},
           {"int32", "itn32"},
           {"int32", "float33"},
           {"contiguous", "contigous"},
           {"length<=4096", "length<=4000"},
           {"length<=", "length="},
           {"rows<=1", "rows<=2"},
           {" rows<=1", ""},
           {"rows<=1", "rows<=1 answer<=4"},
           {is_cpu() ? "\t1\t" : "\t-\t", "\tone\t"}}) {
    std::string text = file_with(unusual());
    write(text.replace(text.find(right), right.size(), wrong));
    restart(Autotuning::none);
    EXPECT_NE(sort_row(), unusual());
    EXPECT_TRUE(warned_once_of("no call can use, in line 2")) << wrong;
  }
}

TEST_P(Tuning, WhatAPersonWroteStaysAndALinkIsWrittenThrough) {
  const std::string notes = std::string(kHeader) + "# Mine.\n\n#" + line("bogosort");
  const fs::path target = fs::path(folder_) / "elsewhere.tsv";
  std::ofstream(target) << notes << line("bogosort") << "# Last.\nend\n";
  fs::create_symlink("elsewhere.tsv", path());
  restart(Autotuning::all_classes);
  const std::string winner = sort_row();
  EXPECT_EQ(detail::take_contests().size(), 1U);
  EXPECT_TRUE(fs::is_symlink(path()));
  EXPECT_EQ(read(), notes + line(winner) + "# Last.\nend\n");
}

TEST_P(Tuning, AFileThatIsNotOursCostsOneWarningAndStaysAsItIs) {
  const std::pair<std::string, const char*> files[]{
      {"name,price\n", "not a gemcut tuning file"},
      {std::string("\0\xFF\n", 3), "not a gemcut tuning file"},
      {"gemcut-tuning 2\n" + line(unusual()) + "end\n", "version 2, of a newer gemcut"},
      {file_with(unusual()) + std::string(5 << 20, '\n'), "too large"}};
  for (const auto& [text, cause] : files) {
    write(text);
    restart(Autotuning::unknown_classes);
    sort_row(5);
    sort_row(50);
    EXPECT_TRUE(warned_once_of(cause));
    EXPECT_TRUE(read() == text);
  }

  fs::remove(path());
  ASSERT_EQ(mkfifo(path().c_str(), 0600), 0);  // Opening it would wait for ever.
  restart(Autotuning::unknown_classes);
  sort_row(5);
  EXPECT_TRUE(warned_once_of("not a regular file"));
}

TEST_P(Tuning, AFolderThatCanNotBeWrittenCostsOneWarning) {
  write("");  // Unlike permissions, a file in the way stops root too.
  setenv("GEMCUT_CACHE_DIR", (path() / "cache").c_str(), 1);
  restart(Autotuning::all_classes);
  EXPECT_EQ(sort_row(), sort_row());
  sort_row(50);
  EXPECT_TRUE(warned_once_of("can't write"));
  const std::vector<detail::Contest> contests = detail::take_contests();
  ASSERT_EQ(contests.size(), 2U);
  EXPECT_FALSE(contests[0].is_saved);
}

TEST_P(Tuning, AContestThatRunsOutOfMemoryIsHeldAgain) {
  struct Refuser : Allocator {
    void* allocate(std::size_t /*bytes*/) override { throw std::bad_alloc(); }
    void deallocate(void* /*block*/, std::size_t /*bytes*/) noexcept override {}
  } refuser;
  constexpr std::int64_t kLong = 40'000;
  restart(Autotuning::unknown_classes);
  Array keys(DType::int32, {kLong});
  for (std::int64_t i = 0; i < kLong; ++i) keys.set(i, i * 2'654'435'761);
  // Indices with gaps are no place to work in, so every variant needs scratch.
  Array indices(DType::int64, {kLong}, {2});
  const auto find_order = [&](const Context& context) {
    argsort(keys.upload(device()), indices.upload(device()), {}, context);
  };
  EXPECT_THROW(find_order({.allocator = &refuser, .threads = 1}), std::bad_alloc);
  EXPECT_FALSE(fs::exists(path()));
  find_order({.threads = 1});
  EXPECT_TRUE(fs::exists(path()));
  // A network needs no scratch, so only its rivals drop out.
  if (!is_cpu()) sort_row(kLength, {.allocator = &refuser});
}

GEMCUT_TEST_ON_EACH_DEVICE(Tuning);

}  // namespace
}  // namespace gemcut::test
