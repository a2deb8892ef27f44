# All pods are removed at once, and the node is then as it was before them.
use Mojo::Base 'FastIOV::Test', -signatures;

sub run ($self, @) {
    my $began = time;
    $self->output_of('labtool remove');
    $self->keep(figures => {%{$self->kept('figures')}, removal_s => time - $began});
    $self->expect_census($self->kept('census'), 'without its pods');
    return;
}

1;
