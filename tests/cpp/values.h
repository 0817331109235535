// Test data, and an order on it that owes nothing to the library's key codec.
#pragma once

#include <array>
#include <cstdint>
#include <random>
#include <vector>

#include "gemcut/dtype.h"

namespace gemcut::test {

inline constexpr std::array kAllDTypes{
    DType::boolean,  DType::int8,    DType::uint8,  DType::int16,  DType::uint16,
    DType::int32,    DType::uint32,  DType::int64,  DType::uint64, DType::float16,
    DType::bfloat16, DType::float32, DType::float64};

constexpr bool is_float(DType dtype) { return dtype >= DType::float16; }

/// The element as a number: long double holds every dtype exactly.
long double number_in(DType dtype, std::uint64_t bits);

/// The nearest element, with ties to even. A half is rounded from float32. An integer is whole.
std::uint64_t bits_for(DType dtype, double number);

/// NaN is the largest, and the two zeros are equal.
bool is_less(long double first, long double second);

/// `number_in`, with finite stand-ins for NaN and the infinities, which some processors take a
/// hundred times as long to compare.
long double sort_key_in(DType dtype, std::uint64_t bits);
inline constexpr long double kNanSortKey = 2e4000L;

enum class Data : std::uint8_t {
  random_bits,  ///< With NaNs of every payload.
  bell,
  extremes,  ///< Zeros, infinities, NaNs and limits, each many times.
  few_values,
  all_equal,
  ascending,
  descending,
  half_zero,
  mostly_lowest,
  close_with_outliers,  ///< Prefixes can't tell most keys apart.
  clusters,             ///< Prefixes can't tell a few neighbours apart.
};

inline constexpr std::array kAllData{
    Data::random_bits,         Data::bell,      Data::extremes,
    Data::few_values,          Data::all_equal, Data::ascending,
    Data::descending,          Data::half_zero, Data::mostly_lowest,
    Data::close_with_outliers, Data::clusters};

/// The bits of `count` elements.
std::vector<std::uint64_t> make_values(DType dtype, Data data, std::int64_t count,
                                       std::mt19937_64& random);

}  // namespace gemcut::test
