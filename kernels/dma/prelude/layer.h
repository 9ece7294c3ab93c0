/* The numbers of one layer that the controller puts into commands. */
typedef struct {
    float alpha, beta; /* of the activation */
    int32_t input_zero, linear_zero, linear_low, linear_high;
    int32_t activated_zero, residual_zero, output_zero, output_low;
    float activated_gain, residual_gain;
    int8_t table[256];
} DmaLayer;
