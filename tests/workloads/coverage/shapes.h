#pragma once

int classify(int number);
int sum_to(int limit);
int never_called(int number);
