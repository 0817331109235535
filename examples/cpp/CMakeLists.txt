cmake_minimum_required(VERSION 3.20)
project(rank_scores LANGUAGES CXX)

find_package(gemcut REQUIRED)

add_executable(rank_scores rank_scores.cpp)
target_link_libraries(rank_scores PRIVATE gemcut::gemcut)
